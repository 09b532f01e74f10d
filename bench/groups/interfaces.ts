import type { Options } from "express-rate-limit";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import type { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { WeirStore } from "../../src/adapters/express-rate-limit.js";
import { RateLimiterWeir } from "../../src/adapters/rate-limiter-flexible.js";
import { WeirClient, type Check } from "../../src/client/index.js";
import { library, type Library } from "../generator/library.js";
import { STANDARD, type Rule } from "../generator/load.js";
import { BY_128, UNARY, type Protocol } from "../generator/protocol.js";
import { blankKey, BLANK_ID, ID_SLOT, KEY_SLOT } from "../generator/template.js";
import { unpin } from "../harness/cores.js";
import { freePort, HOST } from "../harness/program.js";
import { tempDirectory } from "../harness/trial.js";
import { BATCHED_EXTENT, compare, rateOf } from "../measure.js";
import { bySize } from "../options.js";
import type { Group } from "../report/report.js";
import { figure, rateTable, table } from "../report/tables.js";
import { CALLERS, FLEXIBLE, refused } from "../systems/clients.js";
import type { Contender, Server } from "../systems/contender.js";
import { startWeirCluster } from "../systems/weir-cluster.js";
import { allow, allowJson, allowMany, startWeir, weir } from "../systems/weir.js";

const EXTENT = { ...BATCHED_EXTENT, seconds: bySize({ smoke: 0.05, quick: 0.5, full: 1.5 }) };

/** In each policy the standard limit is the tightest, so the same answers are right for all. */
function policyFlags(): string[] {
  const window = { name: "calls", limit: STANDARD.limit, window: `${STANDARD.windowMs}ms` };
  const policies = {
    plain: { rules: [window] },
    saas: { rules: [window, { name: "monthly", limit: 1e9, period: "month", timezone: "America/New_York" }] },
    login: { rules: [{ ...window, lockout: ["1h", "4h", "24h"] }] },
    gateway: {
      rules: [
        { ...window, per_request: true },
        { name: "tokens", limit: 1e9, window: "1m", burst: 1e9 },
        { name: "running", limit: 1e6, lease: "30s" },
      ],
    },
  };
  const file = join(tempDirectory(), "policies.yaml");
  writeFileSync(file, stringify({ policies }));
  return ["--policies", file];
}

type Fields = Partial<Pick<AllowRequest, "policy" | "cost" | "detail" | "requestId">> & {
  periodAnchorMs?: number;
};

const CASES: Record<string, Fields> = {
  Plain: { policy: "plain" },
  "SaaS quota": { policy: "saas", periodAnchorMs: Date.UTC(2025, 0, 31, 9), detail: true },
  Login: { policy: "login" },
  "LLM gateway": { policy: "gateway", cost: 1500, requestId: BLANK_ID },
};

const SLOTS = [KEY_SLOT, ID_SLOT];
const startOne = (): Promise<Server> => startWeir(...policyFlags());

function waysToAsk(fields: Fields): Contender[] {
  const ask = (rule: Rule): Partial<AllowRequest> => ({ key: blankKey(rule), ...fields });
  const stream = allowMany("AllowStream", BY_128, ask, SLOTS);
  const unary = allow(UNARY, ask, SLOTS);
  const way = (name: string, protocol: Protocol, start: Contender["start"]): Contender => ({
    ...weir(name, protocol),
    start,
  });
  let ids = 0;
  const viaClient = withClient((client) => async (key) => {
    const check = { key, ...fields, requestId: fields.requestId && `request-${ids++}` } as Check;
    return (await client.allow(check)).allowed;
  });
  return [
    way("Stream of 128 a message", stream, startOne),
    way("TypeScript client", viaClient, startOne),
    way("Unary", unary, startOne),
    way("JSON over HTTP", allowJson(ask, SLOTS), async () => {
      const port = await freePort();
      return { ...(await startWeir("--http-listen", `${HOST}:${port}`, ...policyFlags())), ports: [port] };
    }),
    way("Unary, two workers on both cores", unary, () => {
      unpin();
      return startWeir("--workers", "2", ...policyFlags());
    }),
    {
      ...way("Stream, two nodes and NATS on both cores", stream, () =>
        startWeirCluster(2, {}, 1, policyFlags()),
      ),
      needs: ["nats-server"],
    },
  ];
}

function withClient(open: (client: WeirClient, rule: Rule) => Library["allow"]): Protocol {
  return library(CALLERS, (port, rule) => {
    const client = new WeirClient(`${HOST}:${port}`);
    return { allow: open(client, rule), close: () => client.close() };
  });
}

const ADAPTERS = [
  weir(
    "Weir's rate-limiter-flexible adapter",
    withClient((storeClient, { limit, windowMs }) => {
      const limiter = new RateLimiterWeir({
        storeClient,
        keyPrefix: "bench",
        points: limit,
        duration: windowMs / 1000,
      });
      return (key) => limiter.consume(key).then(() => true, refused);
    }),
  ),
  weir(
    "Weir's express-rate-limit store",
    withClient((client, { limit, windowMs }) => {
      const store = new WeirStore({ client, name: "bench" });
      store.init({ limit, windowMs } as Options);
      return async (key) => (await store.increment(key)).totalHits <= limit;
    }),
  ),
];

export const interfaces: Group = {
  name: "interfaces",
  async run() {
    const rows = new Map<string, string[]>();
    for (const fields of Object.values(CASES)) {
      const rates = await compare(waysToAsk(fields), EXTENT, 1);
      for (const way of rates.keys()) {
        rows.set(way.name, [...(rows.get(way.name) ?? [way.name]), figure(rateOf(rates, way))]);
      }
    }
    const adapters = await compare([...ADAPTERS, FLEXIBLE], EXTENT, 1);
    return {
      blocks: [
        "Decisions a second under four policies, in one round. The plain one is a sliding window. The SaaS quota " +
          "adds a month in New York with a billing day, and asks for `detail`. The login rule has lock-outs. The " +
          "gateway limits calls, tokens and concurrency, and each request has an id.",
        table(["Interface", ...Object.keys(CASES)], [...rows.values()]),
        "The adapters, called directly, 256 checks at a time:",
        rateTable(adapters, "the library on Redis", rateOf(adapters, FLEXIBLE)),
      ],
      targets: [],
    };
  },
};
