import type { OutgoingHttpHeaders } from "node:http2";
import { encodeFrames } from "../api/codec.js";
import { ofStream } from "../api/context.js";
import { REPLIES_KEY } from "../api/status.js";
import { MAX_PIPELINED_ITEMS } from "../core/bounds.js";
import type { Opening } from "./call.js";
import type { Endpoint } from "./endpoints.js";
import { OK } from "./protocol.js";
import { StreamCall, weightOf } from "./stream-call.js";

/**
 * How long a reply may wait for the others of its turn. Replies that trickle out, shard by shard, bring the
 * caller's next calls back in small batches, and each of those costs a cluster a commit.
 */
const GATHER_MS = 10;

/** The replies to the messages that were run in one turn. */
class Turn {
  /** How many are not ready yet. */
  awaited = 0;
  /** Those that are ready and not yet sent. */
  readonly ready: unknown[] = [];
  readyWeight = 0;
  timer: NodeJS.Timeout | undefined;
}

/** Runs a stream's messages in order, and answers them in any order, so that a slow one holds up no other. */
export class PipelineCall extends StreamCall {
  protected override readonly maxUnsentItems = MAX_PIPELINED_ITEMS;
  private turn = new Turn();
  private messages = 0;
  private replies = 0;
  /** Set once the call is to end. */
  private trailers: OutgoingHttpHeaders | undefined;

  constructor(
    opening: Opening,
    private readonly endpoint: Endpoint,
  ) {
    super({ ...opening, context: ofStream(opening.context) });
  }

  protected receive(message: Buffer): number {
    const { endpoint, turn } = this;
    const request = endpoint.decode(message);
    const items = endpoint.itemsIn(request);
    const weight = weightOf(message, items);
    this.messages++;
    turn.awaited++;
    this.owe(weight);
    void endpoint.run(request, this.context).then((reply) => {
      turn.ready.push(reply);
      turn.readyWeight += weight;
      if (--turn.awaited === 0) this.flush(turn);
      else turn.timer ??= setTimeout(() => this.flush(turn), GATHER_MS);
    });
    return items;
  }

  protected afterRun(): void {
    this.turn = new Turn();
  }

  protected onHalfClose(): void {
    this.finish(OK);
  }

  /** Every message that was run still gets its reply, so the others were not applied. */
  protected finish(trailers: OutgoingHttpHeaders): void {
    if (!this.isReading) return;
    this.stopReading();
    this.trailers = trailers;
    this.endIfAnswered();
  }

  private flush(turn: Turn): void {
    clearTimeout(turn.timer);
    turn.timer = undefined;
    this.replies += turn.ready.length;
    this.send(encodeFrames(this.endpoint, turn.ready.splice(0)), turn.readyWeight);
    turn.readyWeight = 0;
    this.endIfAnswered();
  }

  private endIfAnswered(): void {
    const { trailers, replies } = this;
    if (trailers && replies === this.messages) this.end({ ...trailers, [REPLIES_KEY]: replies });
  }
}
