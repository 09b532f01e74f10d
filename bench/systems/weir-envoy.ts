import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { RateLimitRequest, RateLimitServiceService } from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { firstNumber, grpc } from "../generator/grpc.js";
import { STANDARD, type Rule } from "../generator/load.js";
import { UNARY } from "../generator/protocol.js";
import { blankKey, KEY_SLOT, writeFourDigits, type Slot } from "../generator/template.js";
import { tempDirectory } from "../harness/trial.js";
import type { Contender } from "./contender.js";
import { startWeir, weir } from "./weir.js";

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

export const WEIR_ENVOY: Contender = {
  ...weir(
    "Weir, ShouldRateLimit with 2 descriptors and 1,000 rules",
    grpc(UNARY, {
      path: RateLimitServiceService.shouldRateLimit.path,
      encode,
      slots: [KEY_SLOT, ROUTE_SLOT],
      score: (bytes, start, end) => 2 - firstNumber(bytes, start, end), // OK is 1, and OVER_LIMIT is 2.
    }),
  ),
  start: () => startWeir("--envoy-config", configDirectory()),
};
