import type { WeirError } from "../core/errors.js";

export interface ClientOptions {
  /** For calls that name none. */
  readonly namespace?: string | undefined;
  /** Sent as `authorization: Bearer TOKEN`. */
  readonly token?: string | undefined;
  /** `true` trusts the system's authorities. */
  readonly tls?: boolean | TlsOptions | undefined;
  /**
   * How long a call may take, any wait for a connection included. If it is unset, a call gets 2,000, and up
   * to 10,000 while a cluster that still answers finds its key a new owner.
   */
  readonly timeoutMs?: number | undefined;
  /** What a check gives when Weir cannot answer. The default is to reject. */
  readonly onOutage?: OnOutage | undefined;
  /** While this many calls are unanswered, more fail at once. The default is 100,000. */
  readonly maxPendingCalls?: number | undefined;
}

/** Certificates and keys are PEM text, not paths. */
export interface TlsOptions {
  readonly ca?: string | Buffer | undefined;
  readonly cert?: string | Buffer | undefined;
  readonly key?: string | Buffer | undefined;
  /** The name in the server's certificate, if that is not the address's host. */
  readonly serverName?: string | undefined;
}

/** `allow` fails open and `refuse` fails closed. Either way the decision carries the `error`. */
export type OnOutage = "reject" | "allow" | "refuse";

export interface CallOptions {
  readonly timeoutMs?: number | undefined;
  /** Rejects the call with the signal's reason. If it was already sent, it may still be applied. */
  readonly signal?: AbortSignal | undefined;
}

export interface CheckOptions extends CallOptions {
  readonly onOutage?: OnOutage | undefined;
}

export interface Key {
  readonly key: string;
  readonly namespace?: string | undefined;
}

export interface InlineLimit {
  readonly limit: number;
  readonly windowMs: number;
}

export interface NamedLimit {
  readonly policy: string;
  readonly tier?: string | undefined;
}

export interface Spending {
  /** The default is 1. */
  readonly cost?: number | undefined;
  /** The default is the server's clock. */
  readonly timestampMs?: number | undefined;
  /** `peek` records nothing. `record` records the cost whatever the verdict. */
  readonly mode?: "peek" | "record" | undefined;
  /** Allow what would be refused, and flag it with `shadowDenied`. */
  readonly shadow?: boolean | undefined;
}

export type Check = Key & (InlineLimit | NamedLimit) & Spending;

/** Names one of a key's logs. */
export type Log = Key & ({ readonly windowMs: number } | { readonly policy: string });

/** `admittedAtMs` is the `timestampMs` of the decision that admitted the cost. */
export type Refund = Log & { readonly cost?: number | undefined } & (
    { readonly admittedAtMs: number } | { readonly newest: true }
  );

export interface Decision {
  readonly allowed: boolean;
  /** Unset, like `limit`, when unlimited or after an outage. */
  readonly remaining: number | undefined;
  /** Zero when allowed, else the shortest wait after which the same check would pass. */
  readonly retryAfterMs: number;
  /** The wait until the window is empty. */
  readonly resetAfterMs: number;
  /** The wait until `remaining` next grows. Zero if nothing is used, or the limit is zero. */
  readonly replenishAfterMs: number;
  readonly limit: number | undefined;
  readonly windowMs: number;
  /** When it was decided. */
  readonly timestampMs: number;
  /** The cost is above the limit, so it can never pass. */
  readonly exceedsLimit: boolean;
  /** A shadow limit would have refused it. */
  readonly shadowDenied: boolean;
  /** Set if Weir did not answer, and `onOutage` decided. */
  readonly error: WeirError | undefined;
}

export interface JointDecision {
  /** Whether every check fitted and was charged. Otherwise none was. */
  readonly allowed: boolean;
  /** The longest wait of any check. */
  readonly retryAfterMs: number;
  /** One for each check, in order. */
  readonly decisions: readonly Decision[];
  /** Set if Weir did not answer, and `onOutage` decided. */
  readonly error: WeirError | undefined;
}

export interface Hit extends Key {
  /** The default is 1. */
  readonly count?: number | undefined;
  /** The default is the server's clock. */
  readonly timestampSeconds?: number | undefined;
}

export interface HitsQuery extends Key {
  /** The default is 300. */
  readonly windowSeconds?: number | undefined;
  /** The window's last second. The default is the server's clock. */
  readonly timestampSeconds?: number | undefined;
  /** Also return each second's count. */
  readonly perSecond?: boolean | undefined;
}

export interface Count {
  readonly hits: number;
  /** The last second of the window that was counted. */
  readonly timestampSeconds: number;
}

export interface CountSeries extends Count {
  /** Oldest first. Empty unless `perSecond` was set. */
  readonly series: readonly number[];
}

export interface TopKeysQuery {
  /** The default is 10. */
  readonly count?: number | undefined;
  /** The default is the client's namespace if it has one, else all. */
  readonly namespace?: string | undefined;
  readonly perSecond?: boolean | undefined;
}
