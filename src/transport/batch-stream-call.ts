import type { OutgoingHttpHeaders } from "node:http2";
import { encodeFrames } from "../api/codec.js";
import { ofStream } from "../api/context.js";
import { REPLIES_KEY } from "../api/status.js";
import type { Opening } from "./call.js";
import type { Endpoint } from "./endpoints.js";
import { TIMED_ONE_IN } from "./observer.js";
import { OK } from "./protocol.js";
import { StreamCall } from "./stream-call.js";

/**
 * Answers each message of a stream with one, in order. It runs later messages while replies wait for the
 * journal, and the replies to one turn's messages leave as one buffer.
 */
export class BatchStreamCall extends StreamCall {
  /** To this turn's messages. */
  private answers: Promise<unknown>[] = [];
  /** Resolves once every earlier turn's replies have been written. */
  private replying = Promise.resolve();
  private replies = 0;

  constructor(
    opening: Opening,
    private readonly endpoint: Endpoint,
  ) {
    super({ ...opening, context: ofStream(opening.context) });
  }

  protected receive(message: Buffer): number {
    const { endpoint } = this;
    const request = endpoint.decode(message);
    this.answers.push(endpoint.run(request, this.context));
    return endpoint.itemsIn(request);
  }

  protected afterRun(weight: number): void {
    const { answers } = this;
    if (answers.length === 0) return;
    this.answers = [];
    this.owe(weight);
    this.replying = this.reply(this.replying, answers, weight);
  }

  protected onHalfClose(): void {
    this.finish(OK);
  }

  /** Every message that was run still gets its reply, so the others were not applied. */
  protected finish(trailers: OutgoingHttpHeaders): void {
    if (!this.isReading) return;
    this.stopReading();
    void this.replying.then(() => this.end({ ...trailers, [REPLIES_KEY]: this.replies }));
  }

  private async reply(earlier: Promise<void>, answers: Promise<unknown>[], weight: number): Promise<void> {
    const { timed } = this.connection.shared.observer;
    const startedAt = timed ? performance.now() : 0;
    await earlier;
    this.send(encodeFrames(this.endpoint, await Promise.all(answers)), weight);
    const first = this.replies;
    this.replies += answers.length;
    if (!timed) return;
    const seconds = (performance.now() - startedAt) / 1000;
    const samples = Math.ceil(this.replies / TIMED_ONE_IN) - Math.ceil(first / TIMED_ONE_IN);
    for (let sample = 0; sample < samples; sample++) timed(this.endpoint.path, seconds);
  }
}
