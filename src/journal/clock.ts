import { readFileSync } from "node:fs";
import { uptime } from "node:os";
import type { Logger } from "pino";

/** A smaller difference between two clocks is drift or jitter, and is left alone. */
export const STEP_MS = 250;
/** The system's uptime is this coarse on some systems. */
const UPTIME_SLACK_MS = 2000;
const WATCH_INTERVAL_MS = 1000;

/** The machine's two clocks, in whole milliseconds. */
export interface Clock {
  /** Names the present boot, or is empty where the system does not. */
  readonly bootId: string;
  /** It never goes back, and setting the wall clock does not move it. */
  sinceBootMs(): number;
  /** The wall clock, less `sinceBootMs`, when that was last read. It changes only when the wall clock steps. */
  readonly bootUnixMs: number;
  /** Set where Unix time is another machine's: how far this machine's wall clock is ahead of it. */
  readonly skewMs?: number | undefined;
  /** Tells the operator that Unix time has jumped, which a journal may also find on opening. */
  reportStep(stepMs: number): void;
  /** What has been reported. */
  readonly steps: { readonly count: number; readonly lastMs: number };
}

export class SystemClock implements Clock {
  readonly bootId = readBootId();
  readonly steps = { count: 0, lastMs: 0 };
  bootUnixMs: number;
  /** `sinceBootMs`, less `performance.now()`. */
  private originMs = Number(process.hrtime.bigint()) / 1e6 - performance.now();
  private lastMs = 0;
  /** So that a step is logged even if no call comes. */
  private readonly timer = setInterval(() => this.sinceBootMs(), WATCH_INTERVAL_MS).unref();

  constructor(private readonly logger: Logger) {
    this.countSleep();
    this.bootUnixMs = this.measureBoot();
  }

  sinceBootMs(): number {
    const nowMs = this.read();
    if (nowMs === this.lastMs) return nowMs;
    if (Math.abs(Date.now() - nowMs - this.bootUnixMs) > STEP_MS) this.followWallClock();
    return (this.lastMs = this.read());
  }

  reportStep(stepMs: number): void {
    this.steps.count++;
    this.steps.lastMs = stepMs;
    this.logger.warn({ stepMs }, "the wall clock has stepped; windows are not affected");
  }

  close(): void {
    clearInterval(this.timer);
  }

  private read(): number {
    return Math.floor(this.originMs + performance.now());
  }

  private followWallClock(): void {
    this.countSleep();
    const stepMs = this.measureBoot() - this.bootUnixMs;
    if (Math.abs(stepMs) <= STEP_MS) return;
    this.bootUnixMs += stepMs;
    this.reportStep(stepMs);
  }

  /** The monotonic clock stands still while the machine is suspended. Its uptime does not. */
  private countSleep(): void {
    const sleptMs = uptime() * 1000 - this.read();
    if (sleptMs > UPTIME_SLACK_MS) this.originMs += sleptMs;
  }

  /** A pause between reading one clock and the other would look like a step, so it reads until there is none. */
  private measureBoot(): number {
    for (;;) {
      const beforeMs = this.read();
      const unixMs = Date.now();
      if (this.read() - beforeMs <= 1) return unixMs - beforeMs;
    }
  }
}

function readBootId(): string {
  try {
    return readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  } catch {
    return "";
  }
}
