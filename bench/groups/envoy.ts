import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { RateLimitRequest, RateLimitServiceService } from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { firstNumber, grpc } from "../generator/grpc.js";
import { STANDARD, type Rule } from "../generator/load.js";
import { UNARY } from "../generator/protocol.js";
import { blankKey, KEY_SLOT, writeFourDigits, type Slot } from "../generator/template.js";
import { tempDirectory } from "../harness/trial.js";
import { compare, rateOf, UNARY_EXTENT } from "../measure.js";
import { CLOSE_ROUNDS } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { rateTable } from "../report/tables.js";
import type { Contender } from "../systems/contender.js";
import { startWeir, weir, WEIR_UNARY } from "../systems/weir.js";

const DOMAIN = "edge";
/** With the rule for users, 1,000 rules. */
const ROUTES = 999;
const ROUTE_SLOT = {
  marker: "@@@@",
  write: (bytes, offset, id) => writeFourDigits(bytes, offset, id % ROUTES),
} satisfies Slot;

/** A user has the standard limit. A route's is never reached, but every call is charged to it. */
function configDirectory(): string {
  const perMinute = (limit: number): object => ({ rate_limit: { unit: "minute", requests_per_unit: limit } });
  const routes = Array.from({ length: ROUTES }, (_, route) => ({
    key: "route",
    value: `/api/${String(route).padStart(4, "0")}`,
    ...perMinute(1_000_000),
  }));
  const descriptors = [{ key: "user", ...perMinute(STANDARD.limit) }, ...routes];
  const directory = tempDirectory();
  writeFileSync(join(directory, `${DOMAIN}.yaml`), stringify({ domain: DOMAIN, descriptors }));
  return directory;
}

function encode(rule: Rule): Uint8Array {
  const descriptors = [
    { entries: [{ key: "user", value: blankKey(rule) }] },
    { entries: [{ key: "route", value: `/api/${ROUTE_SLOT.marker}` }] },
  ];
  return RateLimitRequest.encode(RateLimitRequest.fromPartial({ domain: DOMAIN, descriptors })).finish();
}

const SHOULD_RATE_LIMIT: Contender = {
  ...weir(
    "ShouldRateLimit, 2 descriptors and 1,000 rules",
    grpc(UNARY, {
      path: RateLimitServiceService.shouldRateLimit.path,
      encode,
      slots: [KEY_SLOT, ROUTE_SLOT],
      score: (bytes, start, end) => 2 - firstNumber(bytes, start, end), // OK is 1, and OVER_LIMIT is 2.
    }),
  ),
  start: () => startWeir("--envoy-config", configDirectory()),
};

export const envoy: Group = {
  name: "envoy",
  async run() {
    const rates = await compare([WEIR_UNARY, SHOULD_RATE_LIMIT], UNARY_EXTENT, CLOSE_ROUNDS);
    const allow = rateOf(rates, WEIR_UNARY);
    return {
      blocks: [rateTable(rates, "Allow", allow)],
      targets: [
        atLeast("Envoy's ShouldRateLimit, to unary Allow", rateOf(rates, SHOULD_RATE_LIMIT) / allow, 0.8),
      ],
    };
  },
};
