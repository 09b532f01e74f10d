import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { firstNumber, grpc, SECOND_NUMBER_TAG, sumOfItems, type Score } from "../generator/grpc.js";
import { postJson } from "../generator/http1.js";
import type { Rule } from "../generator/load.js";
import { WINDOW } from "../generator/model.js";
import { UNARY, UNPIPELINED, type Shape } from "../generator/protocol.js";
import { blankKey } from "../generator/template.js";
import { freePort, freePorts, getJson, HOST, launch, type Program } from "../harness/program.js";
import type { Contender, Server } from "./contender.js";

/** Room for every key of any load that it is given. */
const CACHE_KEYS = 2_000_000;

export interface GubernatorServer extends Server {
  readonly program: Program;
  readonly httpPort: number;
  /** The nodes that it knows of, itself included. */
  countPeers(): Promise<number>;
}

/** `discovery` says how it finds its peers. */
export async function serveGubernator(discovery: Record<string, string>): Promise<GubernatorServer> {
  const [port, httpPort] = (await freePorts(2)) as [number, number];
  const program = launch(["gubernator"], {
    env: {
      GUBER_GRPC_ADDRESS: `${HOST}:${port}`,
      GUBER_HTTP_ADDRESS: `${HOST}:${httpPort}`,
      GUBER_CACHE_SIZE: `${CACHE_KEYS}`,
      OTEL_TRACES_EXPORTER: "none",
      OTEL_TRACES_SAMPLER: "always_off",
      ...discovery,
    },
  });
  const countPeers = async (): Promise<number> =>
    Number((await getJson(httpPort, "/v1/HealthCheck")).peer_count);
  await program.ready(async () => (await countPeers()) > 0);
  return { ports: [port], pids: [program.pid], program, httpPort, countPeers };
}

/** A lone node must still discover itself. */
async function startGubernator(): Promise<GubernatorServer> {
  const gossip = `${HOST}:${await freePort()}`;
  return serveGubernator({
    GUBER_MEMBERLIST_ADDRESS: gossip,
    GUBER_MEMBERLIST_BIND_ADDRESS: gossip,
    GUBER_MEMBERLIST_KNOWN_NODES: gossip,
  });
}

/** A GetRateLimitsReq, with the default algorithm: a bucket that refills whole when its duration ends. */
function encode(rule: Rule, items: number): Uint8Array {
  const writer = new BinaryWriter();
  for (let item = 0; item < items; item++) {
    writer.tag(1, WireType.LengthDelimited).fork();
    writer.tag(1, WireType.LengthDelimited).string("n");
    writer.tag(2, WireType.LengthDelimited).string(blankKey(rule));
    writer.tag(3, WireType.Varint).int64(1);
    writer.tag(4, WireType.Varint).int64(rule.limit);
    writer.tag(5, WireType.Varint).int64(rule.windowMs);
    writer.join();
  }
  return writer.finish();
}

/** A status of 1 is a refusal. A status of 0 is left out, so an admission starts with the limit. */
const verdict: Score = (bytes, start, end) =>
  bytes[start] === SECOND_NUMBER_TAG ? 1 : 1 - firstNumber(bytes, start, end);

export function gubernator(manner: string, shape: Shape): Contender {
  return {
    name: `Gubernator (not exact), ${manner}`,
    needs: ["gubernator"],
    start: startGubernator,
    protocol: grpc(shape, {
      path: "/pb.gubernator.V1/GetRateLimits",
      encode: (rule) => encode(rule, shape.items),
      score: sumOfItems(shape.items, verdict),
    }),
    model: WINDOW,
  };
}

export const GUBERNATOR_UNARY = gubernator("unary", UNARY);

export const GUBERNATOR_JSON: Contender = {
  ...gubernator("JSON over HTTP", UNPIPELINED),
  async start() {
    const { httpPort, pids } = await startGubernator();
    return { ports: [httpPort], pids };
  },
  protocol: postJson(UNPIPELINED, {
    path: "/v1/GetRateLimits",
    body: (rule) => ({
      requests: [
        { name: "n", uniqueKey: blankKey(rule), hits: 1, limit: rule.limit, duration: rule.windowMs },
      ],
    }),
    // An item that failed has an error beside the default status, which is an admission's.
    score(reply) {
      const [item] = (reply as { responses: { status: string; error: string }[] }).responses;
      return item && !item.error ? Number(item.status === "UNDER_LIMIT") : NaN;
    },
  }),
};
