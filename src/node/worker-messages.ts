import type { Namespaces } from "../config/namespaces.js";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import type { MetricValues } from "./metrics.js";
import type { Settings } from "./settings.js";

/** A message of a peer's stream, which a worker only relays; or with none, that stream's end. */
export interface PeerMessage {
  type: "peer";
  stream: number;
  message?: Buffer;
}

/** A bare buffer is the Owner protocol: calls one way, and answers the other. */
export type ToWorker =
  | Buffer
  | PeerMessage
  | {
      type: "start";
      settings: Settings;
      envoyConfig: EnvoyConfig | undefined;
      namespaces: Namespaces | undefined;
    }
  | { type: "envoy config"; config: EnvoyConfig }
  | { type: "namespaces"; namespaces: Namespaces }
  | { type: "serving"; isServing: boolean }
  | { type: "metrics" }
  | { type: "close" };

export type FromWorker =
  | Buffer
  | PeerMessage
  | { type: "peer opened"; stream: number }
  | { type: "loaded" }
  | { type: "listening" }
  | { type: "failed"; message: string }
  | { type: "metrics"; values: MetricValues };
