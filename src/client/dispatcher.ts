import { encode } from "../api/codec.js";
import type { Role } from "../api/context.js";
import { PIPELINES, type Method } from "../api/operations.js";
import type { Key } from "../core/key-bytes.js";
import { Aborts } from "./aborts.js";
import type { CallOptions, CheckOptions, Decision } from "./api.js";
import { Whole } from "./call.js";
import { fallbackOf, type Fallback } from "./failures.js";
import { Sender } from "./sender.js";
import { checkCallOptions, type Settings } from "./settings.js";

/**
 * Hands a client's calls to their senders, and closes those in the end. Once it is closing it admits no new
 * call, but a task that was admitted before can still make the calls that it needs to finish.
 */
export class Dispatcher {
  /** Each role has its own pipelines. A sender connects at its first call. */
  readonly senders: Readonly<Record<Role, Sender>>;
  readonly aborts = new Aborts();
  private readonly closer = new AbortController();
  /** Aborts when `close` is called. */
  readonly closing: AbortSignal = this.closer.signal;
  private readonly tasks = new Set<Promise<unknown>>();
  private closed: Promise<void> | undefined;

  constructor(private readonly settings: Settings) {
    const senderFor = (role: Role): Sender => new Sender(PIPELINES[role], settings);
    this.senders = { anyone: senderFor("anyone"), caller: senderFor("caller"), admin: senderFor("admin") };
  }

  /** Throws unless a new call with these options can be made. */
  admit(options: CallOptions | undefined): void {
    if (this.closed) throw this.closing.reason;
    if (options !== undefined) checkCallOptions(options);
  }

  fallbackFor(options: CheckOptions | undefined): Fallback<Decision> | undefined {
    return options?.onOutage === undefined ? this.settings.fallback : fallbackOf(options.onOutage);
  }

  /** Makes a call that is not an item of a batch. It keeps its place among the calls on its key. */
  call<In extends object, Out>(
    method: Method<In, Out> & { readonly role: Role },
    request: In,
    options?: CallOptions,
  ): Promise<Out> {
    return new Promise((resolve, reject) => {
      const whole = new Whole("key" in request ? [request as In & Key] : [], encode(method.input, request));
      this.senders[method.role].start(method, whole, options, undefined, resolve, reject);
    });
  }

  /** Puts off closing until a task that makes several calls is over. */
  async stayOpenFor<Result>(task: Promise<Result>): Promise<Result> {
    this.tasks.add(task);
    try {
      return await task;
    } finally {
      this.tasks.delete(task);
    }
  }

  close(): Promise<void> {
    return (this.closed ??= this.finish());
  }

  private async finish(): Promise<void> {
    this.closer.abort(new Error("the Weir client is closed"));
    await Promise.allSettled(this.tasks);
    await Promise.all(Object.values(this.senders).map((sender) => sender.close()));
  }
}
