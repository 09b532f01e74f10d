import type { RuleUsage } from "../../generated/weir/v1/rate_limiter.js";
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

export type Period = "minute" | "hour" | "day" | "week" | "month" | "year";

/**
 * One limit. Its fields pick its kind: `windowMs` for a sliding window, `windowMs` and `burst` for a token
 * bucket, `period` for a calendar quota, or `leaseMs` for a limit on requests at once.
 */
export interface Rule {
  readonly limit: number;
  /** A bucket gains `limit` tokens in this time, evenly. */
  readonly windowMs?: number | undefined;
  /** How many tokens the bucket holds. It starts full. */
  readonly burst?: number | undefined;
  readonly period?: Period | undefined;
  /** The period's IANA zone, such as `Europe/Berlin`. The default is UTC. */
  readonly timezone?: string | undefined;
  /** How long a request holds its slot, unless it is settled or renewed. */
  readonly leaseMs?: number | undefined;
  /** Shown in decisions and headers. It is also part of the name under which the usage is kept. */
  readonly name?: string | undefined;
  /** Each request spends 1, whatever its cost. */
  readonly perRequest?: boolean | undefined;
  /** Once the rule refuses, it goes on refusing for the first of these. Each further breach takes the next. */
  readonly lockoutMs?: readonly number[] | undefined;
}

export interface InlineRules {
  /** All must pass, and a refusal by one charges none. */
  readonly rules: readonly Rule[];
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
  /** Calendar periods start at this instant's day and time, such as a billing date. */
  readonly periodAnchorMs?: number | undefined;
  /** If the check would fit within this time, up to an hour, book it for then. See the decision's `waitMs`. */
  readonly maxWaitMs?: number | undefined;
  /** Fill the decision's `rules`. */
  readonly detail?: boolean | undefined;
  /** The check is charged once however often it is sent, so the client retries it until its deadline. */
  readonly requestId?: string | undefined;
}

export type Check = Key & (InlineLimit | NamedLimit | InlineRules) & Spending;

/** A check that is waited for in real time, and charged when it passes. */
export type LiveCheck = Check & { readonly mode?: undefined };

/** Names a key's usage, as its checks did. */
export type Log = Key &
  (
    { readonly windowMs: number } | { readonly policy: string } | { readonly rules: readonly Partial<Rule>[] }
  );

/** `admittedAtMs` is the `timestampMs` of the decision that admitted the cost. */
export type Refund = Log & {
  /** The most to take back. The default is 1. */
  readonly cost?: number | undefined;
  /** The request did not happen at all, so `perRequest` rules get their 1 back too. */
  readonly wholeRequest?: boolean | undefined;
  /** The same refund under the same id is made once. The check's own id will do. */
  readonly requestId?: string | undefined;
} & ({ readonly admittedAtMs: number } | { readonly newest: true });

/** Names a check that was allowed with an id. */
export interface Admission extends Key {
  readonly requestId: string;
}

export interface Settlement extends Admission {
  /** What the request really cost. If it is unset, the estimate stands. */
  readonly cost?: number | undefined;
}

export interface Decision {
  readonly allowed: boolean;
  /** Unset, like `limit`, when unlimited or after an outage. */
  readonly remaining: number | undefined;
  /** Zero when allowed, else the shortest wait after which the same check would pass. */
  readonly retryAfterMs: number;
  /** The wait until nothing is used. */
  readonly resetAfterMs: number;
  /** The wait until `remaining` next grows. Zero if nothing is used, or the limit is zero. */
  readonly replenishAfterMs: number;
  readonly limit: number | undefined;
  readonly windowMs: number;
  /** When it was decided, or the time for which it is booked. */
  readonly timestampMs: number;
  /** The cost is above the limit or the bucket's burst, so it can never pass. */
  readonly exceedsLimit: boolean;
  /** A shadow limit would have refused it. */
  readonly shadowDenied: boolean;
  /** The deciding rule's name. Empty if it was given none. */
  readonly rule: string;
  /** A lock-out refuses the check. */
  readonly lockedOut: boolean;
  /** The check is booked: wait this long before acting on it. */
  readonly waitMs: number;
  /** This is the answer that the `requestId` got before. Nothing changed. */
  readonly replayed: boolean;
  /** How every rule stands, in order. Empty unless `detail` was set. */
  readonly rules: readonly RuleUsage[];
  /** For how long the check holds a slot under a concurrency rule. Zero if it took none. */
  readonly leaseMs: number;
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

/** What `withReservation` gives to the work. */
export interface Reservation {
  readonly decision: Decision;
  /** Aborts if the lease is lost, with a `LeaseLostError`, or if the call's own signal does. */
  readonly signal: AbortSignal;
  /** States what the work really costs. The last amount given is settled. With none, the estimate stands. */
  readonly setCost: (cost: number) => void;
}

/** The decision, and what came of the work if it was allowed. */
export type Reserved<Result> = Decision &
  (
    | {
        readonly allowed: true;
        readonly result: Result;
        /** Set if the settlement failed. The estimate may then stand, and the slot is held until its lease ends. */
        readonly settleError: WeirError | undefined;
      }
    | { readonly allowed: false; readonly result?: undefined; readonly settleError?: undefined }
  );

export interface Hit extends Key {
  /** The default is 1. */
  readonly count?: number | undefined;
  /** The hit counts once however often it is sent, so the client retries it until its deadline. */
  readonly requestId?: string | undefined;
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
  /** Also return a count for each step of this length, which must divide the window. */
  readonly stepSeconds?: number | undefined;
}

export interface Count {
  readonly hits: number;
  /** The last second of the window that was counted. */
  readonly timestampSeconds: number;
}

export interface HitCount extends Count {
  /** This is the answer that the `requestId` got before. Nothing changed. */
  readonly replayed: boolean;
}

export interface CountSeries extends Count {
  /** Oldest first. Empty unless `perSecond` or `stepSeconds` was set. */
  readonly series: readonly number[];
}

export interface TopKeysQuery {
  /** The default is 10. */
  readonly count?: number | undefined;
  /** The default is the client's namespace if it has one, else all. */
  readonly namespace?: string | undefined;
  readonly perSecond?: boolean | undefined;
  /** The window over which counters are ranked. The default is 300. */
  readonly windowSeconds?: number | undefined;
  /** Only keys that start with this. */
  readonly prefix?: string | undefined;
}

/** A key has one override for each policy. */
export interface OverrideName extends Key {
  readonly policy: string;
}

/** Give one of `limits`, `tier`, `unlimited` and `blocked`. */
export interface NewOverride extends OverrideName {
  /** From a rule's name to its new limit, laid over whichever tier is in force. */
  readonly limits?: Readonly<Record<string, number>> | undefined;
  readonly tier?: string | undefined;
  readonly unlimited?: boolean | undefined;
  readonly blocked?: boolean | undefined;
  /** How long it lasts. The default is until it is deleted. */
  readonly ttlMs?: number | undefined;
  /** For the server's log and for listings. */
  readonly reason?: string | undefined;
}

export interface OverridesQuery {
  /** The default is the client's namespace if it has one, else all. */
  readonly namespace?: string | undefined;
  /** The default is all. */
  readonly policy?: string | undefined;
  /** The default is 100. */
  readonly pageSize?: number | undefined;
  /** The `nextPageToken` of the page before. */
  readonly pageToken?: string | undefined;
}

export interface NamespaceToForget {
  /** Required, even if the client has a namespace. */
  readonly namespace: string;
  /** Count what would be forgotten, and forget nothing. */
  readonly dryRun?: boolean | undefined;
}

export interface IpKeyOptions {
  /** How many leading bits of an IPv6 address name one caller, from 1 to 128. The default is 56. */
  readonly ipv6Prefix?: number | undefined;
}
