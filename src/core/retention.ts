import { SHORTENED_GRACE_MS } from "./bounds.js";
import { COUNTER_LABEL, isInline, kindIn, nameIn, SLIDING } from "./label.js";

/** Which of a key's logs this is, and for how long its runs count. */
export interface Retention {
  readonly label: number;
  /** Empty for the counter and for an inline limit. */
  readonly policy: string;
  /** How far back runs are kept. */
  readonly windowMs: number;
  /** The longest window that anything reads. If it is shorter, `windowMs` comes down to it at `shortenAtMs`. */
  readonly wantedMs: number;
  readonly shortenAtMs: number;
  /** Runs up to this elapsed time had left an earlier window, so a longer one does not bring them back. */
  readonly floorMs: number;
}

/** How a caller names one of a key's limit logs: by its policy, or else by its inline window. */
export interface LogName {
  readonly policy: string;
  readonly windowMs: number;
}

export function newRetention(label: number, policy: string, windowMs: number): Retention {
  return { label, policy, windowMs, wantedMs: windowMs, shortenAtMs: 0, floorMs: -1 };
}

function inline(windowMs: number): Retention {
  return newRetention(windowMs * 2, "", windowMs);
}

/** One shard's retentions. A policy's stays after the policy goes, since its logs may outlive it. */
export class Retentions {
  /** By label, halved. */
  readonly named: Retention[] = [];
  private readonly byPolicy = new Map<string, Retention>();
  /** A batch mostly asks for the same ones again. */
  private lastInline: Retention = inline(0);
  private lastNamed: Retention | undefined;

  get counter(): Retention {
    return this.named[0]!;
  }

  /** There is none for a policy that was never loaded. */
  of({ policy, windowMs }: LogName): Retention | undefined {
    return policy === "" ? this.ofWindow(windowMs) : this.ofPolicy(policy);
  }

  ofWindow(windowMs: number): Retention {
    if (this.lastInline.windowMs !== windowMs) this.lastInline = inline(windowMs);
    return this.lastInline;
  }

  ofPolicy(policy: string): Retention | undefined {
    if (this.lastNamed?.policy !== policy) this.lastNamed = this.byPolicy.get(policy);
    return this.lastNamed;
  }

  ofLabel(label: number): Retention | undefined {
    const name = nameIn(label);
    const named = isInline(name) ? this.ofWindow(name / 2) : this.named[(name - 1) / 2];
    // Only a sliding log looks back. Any other entry takes just its policy's name from here.
    return kindIn(label) === SLIDING ? named : named && newRetention(label, named.policy, 1);
  }

  /**
   * A policy's retention, or with no name the counter's, once it wants `wantedMs`; or nothing, if it stays as
   * it is. A longer window starts at once, and a shorter one when it has been wanted for an hour.
   */
  changed(policy: string, wantedMs: number, elapsedMs: number): Retention | undefined {
    const old = this.byPolicy.get(policy);
    if (!old) return newRetention(policy === "" ? COUNTER_LABEL : this.nextLabel, policy, wantedMs);
    if (wantedMs === old.wantedMs) {
      return wantedMs < old.windowMs && elapsedMs >= old.shortenAtMs
        ? { ...old, windowMs: wantedMs }
        : undefined;
    }
    if (wantedMs <= old.windowMs) return { ...old, wantedMs, shortenAtMs: elapsedMs + SHORTENED_GRACE_MS };
    return { ...old, windowMs: wantedMs, wantedMs, floorMs: Math.max(old.floorMs, elapsedMs - old.windowMs) };
  }

  get nextLabel(): number {
    return Math.max(1, this.named.length) * 2 + 1;
  }

  set(retention: Retention): void {
    this.named[(retention.label - 1) / 2] = retention;
    this.byPolicy.set(retention.policy, retention);
    this.lastNamed = retention;
  }
}
