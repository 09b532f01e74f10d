import { Mode, type AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { type Context } from "../api/context.js";
import { MAX_AMOUNT } from "../core/bounds.js";
import type { Owner } from "../owner/owner.js";
import type { Claim } from "./claims.js";
import { keyOf } from "./names.js";

const NAMESPACE = "envoy-checked";
const MARK_WINDOW_MS = 7 * 86_400_000;
/** How long a process trusts what it knows, and so how often it renews a mark. */
const TRUST_MS = 3_600_000;
const MAX_KNOWN = 100_000;

/**
 * Which rules have their costs reported after the response: those that say so, and those that were asked
 * with amount 0 in the last week. The check and the report may reach different processes, with a reload
 * or a restart in between, so the fact is kept where usage is: as a mark in a log named after the rule.
 */
export class ReportedRules {
  /** By the mark's key: until when this process need not write it, or read it, again. */
  private readonly written = new Map<string, number>();
  private readonly read = new Map<string, number>();

  constructor(private readonly owner: Owner) {}

  /** False may only mean that this process has not heard. */
  isKnown(claim: Claim): boolean {
    if (claim.rule.reportsAfter) return true;
    const key = markOf(claim);
    return isFresh(this.written, key) || isFresh(this.read, key);
  }

  /** Marks the rules of these checks. One that cannot be marked now is marked at its next check. */
  async mark(checks: readonly Claim[], context: Context): Promise<void> {
    const keys = checks.filter(({ rule }) => !rule.reportsAfter).map(markOf);
    const due = keys.filter((key) => !isFresh(this.written, key));
    await this.visit(due, Mode.MODE_RECORD, this.written, context).catch(() => undefined);
  }

  /** Those of the claims that are reports. */
  async among(claims: readonly Claim[], context: Context): Promise<Claim[]> {
    const unknown = claims.filter((claim) => !this.isKnown(claim)).map(markOf);
    await this.visit(unknown, Mode.MODE_PEEK, this.read, context).catch(() => undefined);
    return claims.filter((claim) => this.isKnown(claim));
  }

  /** Writes or reads marks, and notes in `known` each that is then there. */
  private async visit(
    keys: string[],
    mode: Mode,
    known: Map<string, number>,
    context: Context,
  ): Promise<void> {
    if (keys.length === 0) return;
    const requests = [...new Set(keys)].map((key): AllowRequest => {
      const log = { namespace: NAMESPACE, key, limit: MAX_AMOUNT, windowMs: MARK_WINDOW_MS };
      return { ...log, mode, policy: "", tier: "", shadow: false };
    });
    const { responses } = await this.owner.run("allow", { requests, allOrNothing: false }, context);
    if (known.size > MAX_KNOWN) known.clear();
    responses.forEach(({ remaining = MAX_AMOUNT }, index) => {
      if (remaining < MAX_AMOUNT) known.set(requests[index]!.key, performance.now() + TRUST_MS);
    });
  }
}

function markOf({ namespace, rule }: Claim): string {
  return keyOf(`${namespace},${rule.path}`);
}

function isFresh(known: ReadonlyMap<string, number>, key: string): boolean {
  return (known.get(key) ?? 0) > performance.now();
}
