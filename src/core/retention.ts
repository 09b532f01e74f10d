/** Which of a key's logs this is, and for how long its runs count. */
export interface Retention {
  /** Even for an inline limit: twice its window. Odd for the counter (1) and for each policy. */
  readonly label: number;
  /** Empty for the counter and for an inline limit. */
  readonly policy: string;
  /** The longest window that anything reads from the log. */
  readonly windowMs: number;
  /** Runs up to this server time had left an earlier window, so a longer one does not bring them back. */
  readonly floorMs: number;
}

/** How a caller names one of a key's limit logs: by its policy, or else by its inline window. */
export interface LogName {
  readonly policy: string;
  readonly windowMs: number;
}

export const COUNTER_LABEL = 1;

export function isInline(label: number): boolean {
  return (label & 1) === 0;
}

/** One shard's retentions. A policy's stays after the policy goes, since its logs may outlive it. */
export class Retentions {
  /** By label, halved. */
  readonly named: Retention[] = [];
  private readonly byPolicy = new Map<string, Retention>();
  /** A batch mostly asks for the same ones again. */
  private lastInline: Retention = { label: 0, policy: "", windowMs: 0, floorMs: -1 };
  private lastNamed: Retention | undefined;

  get counter(): Retention {
    return this.named[0]!;
  }

  /** There is none for a policy that was never loaded. */
  of({ policy, windowMs }: LogName): Retention | undefined {
    return policy === "" ? this.ofWindow(windowMs) : this.ofPolicy(policy);
  }

  ofWindow(windowMs: number): Retention {
    if (this.lastInline.windowMs !== windowMs) {
      this.lastInline = { label: windowMs * 2, policy: "", windowMs, floorMs: -1 };
    }
    return this.lastInline;
  }

  ofPolicy(policy: string): Retention | undefined {
    if (this.lastNamed?.policy !== policy) this.lastNamed = this.byPolicy.get(policy);
    return this.lastNamed;
  }

  ofLabel(label: number): Retention | undefined {
    return isInline(label) ? this.ofWindow(label / 2) : this.named[(label - 1) / 2];
  }

  /** The retention after a policy's window, or with no name the counter's, changes at `nowMs`. */
  changed(policy: string, windowMs: number, nowMs: number): Retention {
    const old = this.byPolicy.get(policy);
    if (old) return { ...old, windowMs, floorMs: Math.max(old.floorMs, nowMs - old.windowMs) };
    const label = policy === "" ? COUNTER_LABEL : Math.max(1, this.named.length) * 2 + 1;
    return { label, policy, windowMs, floorMs: -1 };
  }

  set(retention: Retention): void {
    this.named[(retention.label - 1) / 2] = retention;
    this.byPolicy.set(retention.policy, retention);
    this.lastNamed = retention;
  }
}
