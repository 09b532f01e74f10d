// Only the owner's process reads the Envoy configuration. Every front gets it from there, so that all serve
// what GetStatus shows, and a worker that starts while the files are broken has the last good one too.
import cluster, { type Worker } from "node:cluster";
import type { Reloading } from "../config/reloading.js";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import type { Settings } from "./settings.js";

/** From a worker it has no `config`, and asks for one. */
interface Message {
  readonly type: "envoy config";
  readonly config?: EnvoyConfig;
}

const shared = new WeakMap<Settings, Reloading<EnvoyConfig>>();

/** Offers the configuration to the fronts of the node that has these settings. */
export function shareEnvoyConfig(settings: Settings, config: Reloading<EnvoyConfig>): { close(): void } {
  const send = (worker: Worker | undefined): void => {
    // A closed channel is followed by an `exit`.
    worker?.send({ type: "envoy config", config: config.current } satisfies Message, () => undefined);
  };
  const answer = (worker: Worker, message: Partial<Message>): void => {
    if (message.type === "envoy config") send(worker);
  };
  shared.set(settings, config);
  cluster.on("message", answer);
  config.onChange(() => Object.values(cluster.workers ?? {}).forEach(send));
  return { close: () => void cluster.off("message", answer) };
}

export async function sharedEnvoyConfig(settings: Settings): Promise<{ readonly current: EnvoyConfig }> {
  return shared.get(settings) ?? (await followOwner());
}

function followOwner(): Promise<{ readonly current: EnvoyConfig }> {
  return new Promise((resolve) => {
    const followed = {};
    process.on("message", ({ type, config }: Partial<Message>) => {
      if (type === "envoy config") resolve(Object.assign(followed, { current: config! }));
    });
    process.send!({ type: "envoy config" } satisfies Message);
  });
}
