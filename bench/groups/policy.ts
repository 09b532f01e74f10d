import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { keyOf, STANDARD } from "../generator/load.js";
import { BY_128 } from "../generator/protocol.js";
import { blankKey } from "../generator/template.js";
import { tempDirectory } from "../harness/trial.js";
import { BATCHED_EXTENT, compare, rateOf } from "../measure.js";
import { CLOSE_ROUNDS } from "../options.js";
import { atLeast, type Group } from "../report/report.js";
import { rateTable } from "../report/tables.js";
import type { Contender } from "../systems/contender.js";
import { allowMany, startWeir, weir, WEIR_STREAM } from "../systems/weir.js";

/** Spread over the load's keys: 9,000 for one key each, and 1,000 prefixes for ten keys each. */
function overrides(): [pattern: string, tier: string][] {
  return Array.from({ length: 10_000 }, (_, index) => {
    const key = keyOf(index * 10, STANDARD);
    return [index % 10 === 0 ? `${key.slice(0, -1)}*` : key, "pro"];
  });
}

function policyFile(): string {
  const rules = (hourly: number): object[] => [
    { limit: STANDARD.limit, window: `${STANDARD.windowMs}ms` },
    { limit: hourly, window: "1h" },
  ];
  const api = { rules: rules(1000), tiers: { pro: { rules: rules(5000) } }, overrides: new Map(overrides()) };
  const file = join(tempDirectory(), "policies.yaml");
  writeFileSync(file, stringify({ policies: { api } }));
  return file;
}

const BY_POLICY: Contender = {
  ...weir(
    "The same, by a policy with 2 rules and 10,000 overrides",
    allowMany("AllowStream", BY_128, (rule) => ({ key: blankKey(rule), policy: "api" })),
  ),
  start: () => startWeir("--policies", policyFile()),
};

export const policy: Group = {
  name: "policy",
  async run() {
    const rates = await compare([WEIR_STREAM, BY_POLICY], BATCHED_EXTENT, CLOSE_ROUNDS);
    const inline = rateOf(rates, WEIR_STREAM);
    return {
      blocks: [rateTable(rates, "inline", inline)],
      targets: [atLeast("A policy check, to an inline one", rateOf(rates, BY_POLICY) / inline, 0.8)],
    };
  },
};
