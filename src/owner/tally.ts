import type { Decision } from "../core/decision.js";

/** A decision is one of `allowed`, `refused` and `replayed`. The others are parts of the first two. */
export class Verdicts {
  allowed = 0;
  refused = 0;
  replayed = 0;
  /** Allowed, but only because the limit is a shadow. */
  shadowDenied = 0;
  lockedOut = 0;
  booked = 0;
}

export class NamespaceTally {
  hits = 0;
  /** By the name of a loaded policy; inline limits are under the empty name. */
  readonly byPolicy = new Map<string, Verdicts>([["", new Verdicts()]]);

  /** A batch mostly has one policy, and this spares a lookup for each item. */
  private last: { policy: string; verdicts: Verdicts } | undefined;

  verdictsOf(policy: string): Verdicts {
    if (this.last?.policy === policy) return this.last.verdicts;
    let verdicts = this.byPolicy.get(policy);
    if (!verdicts) this.byPolicy.set(policy, (verdicts = new Verdicts()));
    this.last = { policy, verdicts };
    return verdicts;
  }
}

/** What this process has decided since it started. Plain numbers, so that counting costs next to nothing. */
export class Tally {
  /** All the namespaces that are not in `byNamespace`. Callers make those up, so they get no entries. */
  readonly others = new NamespaceTally();
  byNamespace: ReadonlyMap<string, NamespaceTally> = new Map();
  /** It keeps those that a reload has taken away, so that no total goes down. */
  private readonly everNamed = new Map<string, NamespaceTally>([["", this.others]]);

  get hits(): number {
    return [...this.everNamed.values()].reduce((sum, { hits }) => sum + hits, 0);
  }

  /** From now on, these are counted apart. */
  setNamespaces(names: readonly string[]): void {
    const { everNamed } = this;
    for (const name of names) if (!everNamed.has(name)) everNamed.set(name, new NamespaceTally());
    this.byNamespace = new Map(names.filter(Boolean).map((name) => [name, everNamed.get(name)!]));
  }

  count(namespace: string, policy: string, decision: Decision): void {
    const verdicts = this.tallyOf(namespace).verdictsOf(policy);
    if (decision.replayed) {
      verdicts.replayed++;
      return;
    }
    if (decision.allowed) verdicts.allowed++;
    else verdicts.refused++;
    if (decision.allowed && decision.shadowDenied) verdicts.shadowDenied++;
    if (decision.lockedOut) verdicts.lockedOut++;
    if (decision.waitMs > 0) verdicts.booked++;
  }

  countHits(namespace: string, count: number): void {
    this.tallyOf(namespace).hits += count;
  }

  total(verdict: keyof Verdicts): number {
    const all = [...this.everNamed.values()].flatMap(({ byPolicy }) => [...byPolicy.values()]);
    return all.reduce((sum, verdicts) => sum + verdicts[verdict], 0);
  }

  private tallyOf(namespace: string): NamespaceTally {
    return this.byNamespace.size === 0 ? this.others : (this.byNamespace.get(namespace) ?? this.others);
  }
}
