import { Answers, Calls, type Answer, type Call } from "../../generated/weir/peer/v1/peer.js";
import { decode, encode } from "../api/codec.js";
import { deadlinePassed, isLate, type Context } from "../api/context.js";
import {
  operationOf,
  OPERATIONS,
  type OperationName,
  type Request,
  type Response,
} from "../api/operations.js";
import { failureOf, quote, WeirError } from "../core/errors.js";
import type { Owner } from "./owner.js";

/** Sends one message to the other side. Messages arrive in order, or the link is lost. */
export type Send = (message: Buffer) => void;

/** More than two machines' clocks drift apart, as a share of the time that passes. */
const CLOCK_DRIFT = 0.001;
const FULL_MESSAGE_BYTES = 1024 * 1024;
/** Counted for each item besides its own, so that a message of tiny ones stays within the bound on fields. */
const ITEM_BYTES = 32;

/** Packs what is posted in one turn of the event loop into one message. */
class Outbox<Item> {
  private items: Item[] = [];
  private bytes = 0;

  constructor(private readonly send: (items: Item[]) => void) {}

  post(item: Item, bytes: number): void {
    if (this.items.push(item) === 1) setImmediate(() => this.flush());
    this.bytes += ITEM_BYTES + bytes;
    if (this.bytes >= FULL_MESSAGE_BYTES) this.flush();
  }

  /** Takes back what has not been sent. */
  take(): Item[] {
    this.bytes = 0;
    return this.items.splice(0);
  }

  private flush(): void {
    if (this.items.length > 0) this.send(this.take());
  }
}

/** Weir's own messages join many callers', each of which was within the bound on fields. */
const ANY_FIELDS = 2 ** 30 - 1;

interface Unanswered {
  readonly resolve: (response: Buffer) => void;
  readonly reject: (error: WeirError) => void;
}

/** An owner in another process, over any link that keeps order. `answerCalls` is the other end. */
export class RemoteOwner implements Owner {
  private readonly outbox: Outbox<Call>;
  private readonly unanswered = new Map<number, Unanswered>();
  private lastId = 0;
  private lost: WeirError | undefined;

  constructor(send: Send) {
    const sendCalls = (calls: Call[]): void => send(encode(Calls, { calls, sentAtMs: performance.now() }));
    this.outbox = new Outbox(sendCalls);
    sendCalls([]); // It shows the other side how long a message usually takes.
  }

  get isIdle(): boolean {
    return this.unanswered.size === 0;
  }

  async run<Name extends OperationName>(
    name: Name,
    request: Request<Name>,
    context: Context,
  ): Promise<Response<Name>> {
    if (this.lost) throw this.lost;
    const { input, output } = operationOf(name);
    const { deadline, term = 0, stream = 0 } = context;
    const id = (this.lastId = (this.lastId + 1) & 0x3fff_ffff);
    const bytes = encode(input, request);
    const timeoutMs = deadline === Infinity ? 0 : Math.max(1, deadline - performance.now());
    const response = await new Promise<Buffer>((resolve, reject) => {
      this.unanswered.set(id, { resolve, reject });
      this.outbox.post({ id, operation: name, request: bytes, term, timeoutMs, stream }, bytes.length);
    });
    return decode(output, response, ANY_FIELDS);
  }

  /** Takes a message from the other side. */
  receive(message: Buffer): void {
    for (const { id, response, error } of decode(Answers, message).answers) {
      const call = this.unanswered.get(id);
      this.unanswered.delete(id);
      if (error) call?.reject(WeirError.from(error));
      else call?.resolve(response);
    }
  }

  /** The link is gone for good. A call that was sent may or may not have run, and is never sent again. */
  lose(why: string): void {
    const unsent = new Set(this.outbox.take().map(({ id }) => id));
    const unknown = new WeirError("OUTCOME_UNKNOWN", `${why}; the call may have been applied`);
    this.lost = new WeirError("NOT_SERVING", `${why}; nothing was applied`);
    for (const [id, { reject }] of this.unanswered) reject(unsent.has(id) ? this.lost : unknown);
    this.unanswered.clear();
  }
}

/** Returns a function that takes a RemoteOwner's messages, and runs their calls on `owner` in order. */
export function answerCalls(owner: Owner, send: Send): (message: Buffer) => void {
  const outbox = new Outbox<Answer>((answers) => send(encode(Answers, { answers })));
  const delayOf = delayMeter();
  const answer = async (call: Call, delayMs: number): Promise<void> => {
    const { id, operation } = call;
    try {
      if (!Object.hasOwn(OPERATIONS, operation)) throw new Error(`there is no operation ${quote(operation)}`);
      const response = await runEncoded(owner, operation as OperationName, call, delayMs);
      outbox.post({ id, response }, response.length);
    } catch (cause) {
      const error = failureOf(cause);
      outbox.post({ id, response: Buffer.alloc(0), error }, error.message.length);
    }
  };
  return (message) => {
    const { calls, sentAtMs } = decode(Calls, message);
    const delayMs = sentAtMs === 0 ? 0 : delayOf(sentAtMs);
    for (const call of calls) void answer(call, delayMs);
  };
}

/**
 * Says how much longer a message took than the link's quickest, which needs no common clock. Without it, a
 * process that was paused would give every waiting call its whole timeout again, and charge callers who had gone.
 */
function delayMeter(): (sentAtMs: number) => number {
  let quickest = { gapMs: Infinity, at: 0 };
  return (sentAtMs) => {
    const at = performance.now();
    const delayMs = at - sentAtMs - quickest.gapMs - (at - quickest.at) * CLOCK_DRIFT;
    if (delayMs <= 0) quickest = { gapMs: at - sentAtMs, at };
    return Math.max(0, delayMs);
  };
}

async function runEncoded(owner: Owner, name: OperationName, call: Call, delayMs: number): Promise<Buffer> {
  const { input, output } = operationOf(name);
  const { request, term, timeoutMs, stream } = call;
  const deadline = timeoutMs === 0 ? Infinity : performance.now() + timeoutMs - delayMs;
  if (isLate({ deadline })) throw deadlinePassed();
  return encode(
    output,
    await owner.run(name, decode(input, request, ANY_FIELDS), { deadline, term, stream }),
  );
}
