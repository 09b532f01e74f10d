// The metrics that have a `namespace` label. Only the namespaces file gives it values: all other namespaces
// are counted together, in series that lack the label.
import type { Account } from "../core/namespace-sizes.js";
import type { StoreResources } from "../owner/store.js";
import type { NamespaceTally, Verdicts } from "../owner/tally.js";
import type { Reading, Sample } from "./metrics.js";

export function usageReadings({ tally, memory, policies }: StoreResources): Reading[] {
  const perNamespace = (read: (counts: NamespaceTally, labels: Sample[0]) => Sample[]): Sample[] => [
    ...read(tally.others, {}),
    ...[...tally.byNamespace].flatMap(([namespace, counts]) => read(counts, { namespace })),
  ];
  const perPolicy = (verdict: keyof Verdicts, more = {}): Sample[] => {
    // A policy shows zero before its first request: Prometheus sees no increase in a series' first sample.
    // Doing that in every namespace too would make too many series.
    for (const policy of policies.current.byName.keys()) tally.others.verdictsOf(policy);
    return perNamespace(({ byPolicy }, labels) =>
      [...byPolicy].map(([policy, verdicts]) => [{ ...labels, policy, ...more }, verdicts[verdict]]),
    );
  };
  const counter = (name: string, help: string, verdict: keyof Verdicts): Reading => ({
    name,
    help,
    labelNames: ["namespace", "policy"],
    read: () => perPolicy(verdict),
  });
  const perAccount = (field: Exclude<keyof Account, "name">): Sample[] =>
    [...memory.tables.accounts.values()].flatMap(({ name: namespace, [field]: bytes }): Sample[] =>
      bytes === undefined ? [] : [[{ namespace }, bytes]],
    );

  return [
    {
      name: "weir_decisions_total",
      help: "Decisions, not counting peeks and replays. Inline limits have an empty policy.",
      labelNames: ["namespace", "policy", "verdict"],
      read: () => (["allowed", "refused"] as const).flatMap((verdict) => perPolicy(verdict, { verdict })),
    },
    counter(
      "weir_shadow_refusals_total",
      "Requests that were allowed only because their limit is a shadow.",
      "shadowDenied",
    ),
    counter("weir_locked_out_total", "Requests that met a lock-out, or started one.", "lockedOut"),
    counter("weir_booked_total", "Requests that were allowed for a later time.", "booked"),
    counter(
      "weir_replayed_total",
      "Allow requests that got their request id's earlier decision.",
      "replayed",
    ),
    {
      name: "weir_hits_total",
      help: "Hits counted.",
      labelNames: ["namespace"],
      read: () => perNamespace(({ hits }, labels) => [[labels, hits]]),
    },
    {
      name: "weir_namespace_memory_bytes",
      help: "The memory that the keys of a namespace in the namespaces file take.",
      labelNames: ["namespace"],
      read: () => perAccount("bytes"),
    },
    {
      name: "weir_namespace_memory_max_bytes",
      help: "That namespace's max_memory, if it has one.",
      labelNames: ["namespace"],
      read: () => perAccount("maxBytes"),
    },
  ];
}
