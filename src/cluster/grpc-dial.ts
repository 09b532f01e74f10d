import { Client, type StatusObject } from "@grpc/grpc-js";
import { PeerServiceService } from "../../generated/weir/peer/v1/peer.js";
import type { Dial } from "./peer-link.js";
import { credentialsFor, type PeerTls } from "./peer-tls.js";

const CHANNEL_OPTIONS = {
  "grpc.enable_channelz": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.keepalive_time_ms": 2000,
  "grpc.keepalive_timeout_ms": 5000,
  // The certificate is checked against the roster's, not by name, and TLS allows no IP address here.
  "grpc.ssl_target_name_override": "weir",
};

/** Opens streams to other nodes' ordinary ports, each on a connection of its own. */
export function grpcDial(tls: { readonly current: PeerTls } | undefined): Dial {
  const asIs = (bytes: Buffer): Buffer => bytes;
  return (member, onFrame, onEnd) => {
    const client = new Client(`dns:${member.address}`, credentialsFor(member, tls?.current), CHANNEL_OPTIONS);
    const call = client.makeBidiStreamRequest(PeerServiceService.forward.path, asIs, asIs);
    call.on("data", onFrame);
    call.on("error", () => undefined); // The status follows.
    // Answers that came just before the status have yet to be passed on.
    call.on("status", ({ details }: StatusObject) => setImmediate(() => onEnd(details)));
    return {
      send: (frame) => void call.write(frame),
      close() {
        call.cancel();
        client.close();
      },
    };
  };
}
