import type { OutgoingHttpHeaders } from "node:http2";
import { encodeFrames } from "../api/codec.js";
import { REPLIES_KEY } from "../api/status.js";
import { MAX_PIPELINED_ITEMS } from "../core/bounds.js";
import type { Opening } from "./call.js";
import type { Endpoint } from "./endpoints.js";
import { OK } from "./protocol.js";
import { StreamCall, weightOf } from "./stream-call.js";

/** Runs a stream's messages in order, and answers each as soon as it can. Replies that are ready together share a write. */
export class PipelineCall extends StreamCall {
  protected override readonly maxUnsentItems = MAX_PIPELINED_ITEMS;
  private ready: unknown[] = [];
  private readyWeight = 0;
  private messages = 0;
  private replies = 0;
  /** Set once the call is to end. */
  private trailers: OutgoingHttpHeaders | undefined;

  constructor(
    opening: Opening,
    private readonly endpoint: Endpoint,
  ) {
    super(opening);
  }

  protected receive(message: Buffer): number {
    const { endpoint } = this;
    const request = endpoint.decode(message);
    const items = endpoint.itemsIn(request);
    const weight = weightOf(message, items);
    this.messages++;
    this.owe(weight);
    void endpoint.run(request, this.context).then((reply) => {
      this.readyWeight += weight;
      if (this.ready.push(reply) === 1) process.nextTick(this.flush);
    });
    return items;
  }

  protected afterRun(): void {}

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

  private readonly flush = (): void => {
    this.send(encodeFrames(this.endpoint, this.ready), this.readyWeight);
    this.replies += this.ready.length;
    this.ready = [];
    this.readyWeight = 0;
    this.endIfAnswered();
  };

  private endIfAnswered(): void {
    const { trailers, replies } = this;
    if (trailers && replies === this.messages) this.end({ ...trailers, [REPLIES_KEY]: replies });
  }
}
