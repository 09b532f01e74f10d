import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";

const RETRY_MS = 150;

/** Does one job again and again, never twice at once. Each cause of failure is logged once, and so is recovery. */
export class Loop {
  /** Why the last turn failed, if it did. */
  failure: unknown;
  private readonly loggedCauses = new Set<string>();
  private isPoked = false;
  private isStopped = false;
  private wake: (() => void) | undefined;
  private running: Promise<void> | undefined;

  constructor(
    /** What a turn does, to follow "cannot" in the log. */
    private readonly job: string,
    private readonly logger: Logger,
    /** Returns how many milliseconds to rest before the next. */
    private readonly takeTurn: () => Promise<number>,
  ) {}

  start(): void {
    this.running = this.run();
  }

  /** Skips the rest before the next turn. */
  poke(): void {
    this.isPoked = true;
    this.wake?.();
  }

  /** Resolves once the turn that is under way has ended. */
  async stop(): Promise<void> {
    this.isStopped = true;
    this.poke();
    await this.running;
  }

  private async run(): Promise<void> {
    while (!this.isStopped) {
      this.isPoked = false;
      let restMs = RETRY_MS;
      try {
        restMs = await this.takeTurn();
        this.noteSuccess();
      } catch (error) {
        this.noteFailure(error);
      }
      await this.rest(restMs);
    }
  }

  private async rest(ms: number): Promise<void> {
    if (this.isPoked) return;
    const { promise, resolve }: PromiseWithResolvers<void> = Promise.withResolvers();
    const timer = setTimeout(resolve, Math.max(1, ms));
    this.wake = resolve;
    await promise;
    clearTimeout(timer);
  }

  private noteSuccess(): void {
    if (this.failure) this.logger.info(`can ${this.job} again`);
    this.failure = undefined;
    this.loggedCauses.clear();
  }

  private noteFailure(error: unknown): void {
    const cause = messageOf(error);
    if (!this.loggedCauses.has(cause)) this.logger.warn({ cause }, `cannot ${this.job}`);
    this.failure = error;
    this.loggedCauses.add(cause);
  }
}
