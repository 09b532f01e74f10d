import type { Pipe } from "../owner/store.js";
import type { PeerMessage } from "./worker-messages.js";

/** Carries peers' streams between a worker, which has their sockets, and the owner. Each side has one. */
export class PeerRelay {
  private readonly pipes = new Map<number, Pipe>();

  constructor(private readonly post: (message: PeerMessage) => void) {}

  /** The way to the other process. */
  pipeFor(stream: number): Pipe {
    return {
      send: (message) => this.post({ type: "peer", stream, message }),
      close: () => {
        this.pipes.delete(stream);
        this.post({ type: "peer", stream });
      },
    };
  }

  deliverTo(stream: number, pipe: Pipe): void {
    this.pipes.set(stream, pipe);
  }

  receive({ stream, message }: PeerMessage): void {
    const pipe = this.pipes.get(stream);
    if (message) return pipe?.send(message);
    this.pipes.delete(stream);
    pipe?.close();
  }
}
