import { afterTrial } from "../harness/trial.js";
import type { Load, Rule } from "./load.js";
import type { Channel, Listener, Protocol } from "./protocol.js";

const SILENCE_MS = 30_000;
/** An open loop holds back past this, to keep under servers' caps on calls. The wait still counts as latency. */
const MAX_OPEN_MESSAGES = 500;

/** A run ends at the first of these. It sends whole messages, and waits for their replies. */
export interface Extent {
  readonly decisions?: number;
  readonly seconds?: number;
  readonly until?: () => boolean;
  /** Sends on a schedule of this many checks a second (an open loop), instead of upon each reply. */
  readonly perSecond?: number;
}

export interface Outcome {
  readonly decisions: number;
  readonly score: number;
  readonly seconds: number;
  /** The longest time with no reply. */
  readonly stallMs: number;
  /** In an open loop, from when each message was due until its reply. */
  readonly latenciesMs: number[];
}

/** The generator's connections to one server, until the trial ends. It makes one run at a time. */
export class Session {
  private readonly channels: Channel[] = [];
  private onReply: (lane: number, score: number) => void = () => undefined;
  private onFailure: (error: Error) => void = () => undefined;
  private failure: Error | undefined;

  private constructor(private readonly protocol: Protocol) {}

  /** With several ports, the connections take them in turn. */
  static async open(protocol: Protocol, ports: readonly number[], rule: Rule): Promise<Session> {
    const session = new Session(protocol);
    for (let lane = 0; lane < protocol.connections; lane++) {
      const listener: Listener = {
        reply: (score) => session.onReply(lane, score),
        fail: (error) => session.onFailure((session.failure ??= error)),
      };
      const channel = await protocol.connect(ports[lane % ports.length]!, rule, listener);
      afterTrial(() => channel.close());
      session.channels.push(channel);
    }
    return session;
  }

  /** Sends one message for one key, and returns its score. */
  async ask(id: number): Promise<number> {
    return (await this.run(() => id, { decisions: 1 })).score;
  }

  /** An error in any reply makes the score NaN. */
  run(idAt: Load["idAt"], extent: Extent): Promise<Outcome> {
    const { channels } = this;
    const { items, inFlight } = this.protocol;
    const { decisions = Infinity, seconds = Infinity, until, perSecond } = extent;
    const intervalMs = perSecond && (1000 * items) / perSecond;
    const answeredByLane = channels.map(() => 0);
    const latenciesMs: number[] = [];
    const startedAt = performance.now();
    let [sent, answered, score, stallMs, elapsedMs] = [0, 0, 0, 0, 0];
    let isSending = true;
    let watchdog: NodeJS.Timeout;

    return new Promise<Outcome>((resolve, reject) => {
      const send = (lane: number): void => {
        if (!isSending) return;
        channels[lane]!.send(idAt, sent++ * items);
        isSending = sent * items < decisions && elapsedMs < seconds * 1000 && !until?.();
      };
      // It spins, since timers are a millisecond coarse.
      const sendWhatIsDue = (intervalMs: number): void => {
        const due = (performance.now() - startedAt) / intervalMs;
        while (isSending && sent <= due && sent - answered < MAX_OPEN_MESSAGES) send(sent % channels.length);
        if (isSending) setImmediate(sendWhatIsDue, intervalMs);
      };

      this.onReply = (lane, value) => {
        const nowMs = performance.now() - startedAt;
        stallMs = Math.max(stallMs, nowMs - elapsedMs);
        elapsedMs = nowMs;
        score += value;
        answered++;
        if (intervalMs) {
          latenciesMs.push(nowMs - (answeredByLane[lane]!++ * channels.length + lane) * intervalMs);
        } else send(lane);
        if (isSending || answered < sent) return;
        resolve({ decisions: answered * items, score, seconds: nowMs / 1000, stallMs, latenciesMs });
      };
      this.onFailure = reject;
      watchdog = setInterval(() => {
        if (performance.now() - startedAt - elapsedMs > SILENCE_MS) {
          reject(new Error("the server went silent"));
        }
      }, 1000);

      if (this.failure) reject(this.failure);
      else if (intervalMs) sendWhatIsDue(intervalMs);
      else for (let index = 0; index < inFlight * channels.length; index++) send(index % channels.length);
    }).finally(() => {
      isSending = false;
      clearInterval(watchdog);
    });
  }
}
