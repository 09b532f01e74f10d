import { deadAddress } from "../support/ports.js";
import { portOf, startNginx, startProxy } from "../support/proxy.js";
import { tempFile } from "../support/temp.js";

/** nginx with its default limits, giving each stream to the next node. */
export async function nginxForTest(nodes: string[]) {
  const address = await deadAddress();
  return startNginx(
    address,
    `upstream weir { ${nodes.map((node) => `server ${node};`).join(" ")} }
    server { listen ${address} http2; location / { grpc_pass grpc://weir; } }`,
  );
}

/** Envoy, giving each stream to the next node and ending it after `maxStreamDuration`. */
export async function envoyForTest(nodes: string[], maxStreamDuration: string) {
  const address = await deadAddress();
  const at = (text: string) => ({ socket_address: { address: "127.0.0.1", port_value: portOf(text) } });
  const type = (name: string) => ({ "@type": `type.googleapis.com/envoy.extensions.${name}` });
  const manager = {
    ...type("filters.network.http_connection_manager.v3.HttpConnectionManager"),
    stat_prefix: "weir",
    common_http_protocol_options: { max_stream_duration: maxStreamDuration },
    route_config: {
      virtual_hosts: [
        { name: "weir", domains: ["*"], routes: [{ match: { prefix: "/" }, route: { cluster: "weir" } }] },
      ],
    },
    http_filters: [{ name: "router", typed_config: type("filters.http.router.v3.Router") }],
  };
  const cluster = {
    name: "weir",
    typed_extension_protocol_options: {
      "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
        ...type("upstreams.http.v3.HttpProtocolOptions"),
        explicit_http_config: { http2_protocol_options: {} },
      },
    },
    load_assignment: {
      cluster_name: "weir",
      endpoints: [{ lb_endpoints: nodes.map((node) => ({ endpoint: { address: at(node) } })) }],
    },
  };
  const listener = {
    address: at(address),
    filter_chains: [{ filters: [{ name: "http", typed_config: manager }] }],
  };
  const config = JSON.stringify({ static_resources: { listeners: [listener], clusters: [cluster] } });
  const flags = ["--concurrency", "1", "--disable-hot-restart"];
  return startProxy(address, "envoy", ["-c", tempFile("envoy.json", config), ...flags]);
}
