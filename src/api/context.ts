import { WeirError } from "../core/errors.js";

/** Who may make a call. An admin may also do all that a caller may. */
export type Role = "anyone" | "caller" | "admin";

/** The only namespaces that a call may touch. */
export type Scope = ReadonlySet<string>;

/** What a call's token makes of its sender. With no scope, the role holds in every namespace. */
export interface Grant {
  readonly role: Role;
  readonly scope?: Scope | undefined;
}

/** What travels with a request, from the transport to the key's owner. */
export interface Context {
  /** When the caller stops waiting, in `performance.now()`'s terms. A call whose turn comes later is dropped. */
  readonly deadline: number;
  /** These two are the call's `Grant`. They go no further than the endpoint. */
  readonly role?: Role | undefined;
  readonly scope?: Scope | undefined;
  /** Names the caller's stream, whose calls on one key must take effect in the order sent. */
  readonly stream?: number | undefined;
  /** Set by a `ShardQueue`: the term in which it believes that the receiver holds the shard. */
  readonly term?: number | undefined;
}

/** For work that must be done even if nobody waits for it. */
export const NO_DEADLINE: Context = { deadline: Infinity };

let lastStream = 0;

/** The context for every message of a new stream. Two that get the same number merely share one order. */
export function ofStream(context: Context): Context {
  lastStream = (lastStream % 0x3fff_ffff) + 1;
  return { ...context, stream: lastStream };
}

export function isLate({ deadline }: Context): boolean {
  return deadline !== Infinity && performance.now() >= deadline;
}

export function deadlinePassed(): WeirError {
  return new WeirError("DEADLINE_PASSED", "the deadline passed before the call's turn; nothing was applied");
}
