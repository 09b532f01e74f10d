import type { Logger } from "pino";
import { STEP_MS, type Clock } from "../journal/clock.js";
import { Loop } from "./loop.js";
import type { RosterStore } from "./roster-store.js";

const READ_INTERVAL_MS = 1000;

/**
 * A cluster node's clock: the machine's monotonic clock, set to NATS's Unix time. The machine's wall clock
 * is only a first guess, so however wrong it is, it moves no window and no timestamp.
 */
export class NatsClock implements Clock {
  bootUnixMs: number;
  /** Whether it has been compared with NATS's yet. */
  isSet = false;
  readonly loop: Loop;

  constructor(
    /** Unique to this process. The machine's own boot id will not do: containers and cloned machines can share it. */
    readonly bootId: string,
    private readonly machine: Clock,
    private readonly store: RosterStore,
    private readonly logger: Logger,
  ) {
    this.bootUnixMs = machine.bootUnixMs;
    this.loop = new Loop("read NATS's clock", logger, () => this.followNats());
  }

  get skewMs(): number | undefined {
    return this.isSet ? this.machine.bootUnixMs - this.bootUnixMs : undefined;
  }

  get steps(): Clock["steps"] {
    return this.machine.steps;
  }

  sinceBootMs(): number {
    return this.machine.sinceBootMs();
  }

  /** Called for a single shard, so it logs only at debug level. `followNats` warns once of a step in NATS's clock. */
  reportStep(stepMs: number): void {
    this.logger.debug({ stepMs }, "a shard's timestamps were set to NATS's clock");
  }

  /**
   * NATS read its clock at some moment between the request and the reply, which gives a range for the offset.
   * This clock moves only as far as it must to be within that range.
   */
  private async followNats(): Promise<number> {
    const askedAtMs = this.sinceBootMs();
    const { unixMs } = await this.store.describe();
    const [earliest, latest] = [unixMs - this.sinceBootMs(), unixMs - askedAtMs];
    const stepMs = Math.min(Math.max(this.bootUnixMs, earliest), latest) - this.bootUnixMs;
    this.bootUnixMs += stepMs;
    if (Math.abs(stepMs) > STEP_MS) {
      const what = this.isSet ? "NATS's clock has stepped" : "this machine's clock differs from NATS's";
      this.logger.warn({ stepMs }, `${what}; timestamps follow NATS's, and windows are not affected`);
    }
    this.isSet = true;
    return READ_INTERVAL_MS;
  }
}
