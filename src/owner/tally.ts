import type { Decision } from "../core/decision.js";

export interface Verdicts {
  allowed: number;
  refused: number;
  /** Allowed, but only because the limit is a shadow. */
  shadowDenied: number;
}

/** What this process has decided since it started. Plain numbers, so that counting costs next to nothing. */
export class Tally {
  hits = 0;
  /** By the name of a loaded policy; inline limits are under the empty name. */
  readonly byPolicy = new Map<string, Verdicts>();

  /** A batch mostly has one policy, and this spares a lookup for each item. */
  private last: { policy: string; verdicts: Verdicts } | undefined;

  countHits(_namespace: string, count: number): void {
    this.hits += count;
  }

  count(_namespace: string, policy: string, decision: Decision): void {
    if (decision.replayed) return;
    if (this.last?.policy !== policy) this.last = { policy, verdicts: this.verdictsOf(policy) };
    const { verdicts } = this.last;
    if (decision.allowed) verdicts.allowed++;
    else verdicts.refused++;
    if (decision.allowed && decision.shadowDenied) verdicts.shadowDenied++;
  }

  private verdictsOf(policy: string): Verdicts {
    let verdicts = this.byPolicy.get(policy);
    if (!verdicts) this.byPolicy.set(policy, (verdicts = { allowed: 0, refused: 0, shadowDenied: 0 }));
    return verdicts;
  }

  total(verdict: keyof Verdicts): number {
    return [...this.byPolicy.values()].reduce((sum, verdicts) => sum + verdicts[verdict], 0);
  }
}
