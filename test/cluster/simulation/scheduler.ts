import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
import type { Random } from "../../support/random.js";

/** Something that runs code, with a monotonic clock of its own. */
export class Process {
  isDead = false;
  pausedUntilMs = 0;

  constructor(
    readonly name: string,
    readonly originMs = 0,
    /** How fast its clock runs. */
    readonly rate = 1,
  ) {}
}

interface Event {
  atMs: number;
  readonly process: Process;
  run: (() => void) | undefined;
}

/**
 * Simulated time, for several processes in one thread. It runs one event at a time, and all the promise
 * callbacks that follow from it, as the event's process. Processes affect each other only through events,
 * so a timer or a reading of the clock always belongs to `current`.
 */
export class Scheduler {
  /** True time, which no simulated process can read. */
  nowMs = 0;
  /** Runs the test's own script. */
  readonly outside = new Process("outside");
  private current = this.outside;
  /** Latest first. */
  private readonly events: Event[] = [];

  at(atMs: number, process: Process, run: () => void) {
    return this.insert({ atMs, process, run });
  }

  sleep(ms: number) {
    return new Promise<void>((resolve) => this.at(this.nowMs + ms, this.outside, resolve));
  }

  /** Looks at a process's state with its own clock in force. */
  as<Result>(process: Process, look: () => Result) {
    const before = this.current;
    this.current = process;
    const result = look();
    this.current = before;
    return result;
  }

  /** Runs a script to its end, with timers, `performance.now` and `Math.random` replaced meanwhile. */
  async run(random: Random, script: () => Promise<void>) {
    const restore = this.install(random);
    try {
      let isOver = false;
      const result = script();
      void result.catch(() => undefined).then(() => (isOver = true));
      for (await settled(); !isOver; await settled()) this.runNext();
      await result;
    } finally {
      restore();
    }
  }

  private runNext() {
    for (;;) {
      const event = this.events.pop()!;
      const { process, run } = event;
      if (!run || process.isDead) continue;
      if (event.atMs < process.pausedUntilMs) {
        event.atMs = process.pausedUntilMs;
        this.insert(event);
        continue;
      }
      this.nowMs = event.atMs;
      this.current = process;
      return run();
    }
  }

  /** Events that are due together run in the order in which they were inserted. */
  private insert(event: Event) {
    let index = this.events.length;
    while (index > 0 && this.events[index - 1]!.atMs <= event.atMs) index--;
    this.events.splice(index, 0, event);
    return event;
  }

  private install(random: Random) {
    const setTimeout = (run: () => void, ms: number) => {
      const event = this.at(this.nowMs + ms / this.current.rate, this.current, run);
      return { event, unref: () => ({ event }) };
    };
    const sleep = (ms: number, value: unknown) =>
      new Promise((resolve) => setTimeout(() => resolve(value), ms));
    const restorers = [
      replace(globalThis, {
        setTimeout,
        setImmediate: (run: () => void) => setTimeout(run, 0),
        clearTimeout: (timer?: { event: Event }) => timer && (timer.event.run = undefined),
      }),
      replace(timers, { setTimeout: sleep, setImmediate: (value: unknown) => sleep(0, value) }),
      replace(performance, { now: () => this.current.originMs + this.nowMs * this.current.rate }),
      replace(Math, { random: () => random.below(2 ** 32) / 2 ** 32 }),
    ];
    syncBuiltinESMExports();
    return () => {
      for (const restore of restorers) restore();
      syncBuiltinESMExports();
    };
  }
}

/** Resolves once no promise callback is left to run. */
function settled() {
  return new Promise((resolve) => process.nextTick(resolve));
}

function replace(object: object, fakes: object) {
  const real = Object.fromEntries(Object.keys(fakes).map((name) => [name, Reflect.get(object, name)]));
  Object.assign(object, fakes);
  return () => Object.assign(object, real);
}
