import { afterEach, beforeEach, expect, it, vi } from "vitest";
import type { Observer } from "../../src/transport/observer.js";
import { Overload } from "../../src/transport/overload.js";

beforeEach(() => void vi.useFakeTimers()); // No caller is released.
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

/** 200 callers each begin ten calls in every turn, until they are held. Returns the calls of the last turn. */
function lastTurnOfOverload(microsPerCall: number) {
  let user = 0;
  vi.spyOn(process, "threadCpuUsage").mockImplementation(() => ({ user, system: 0 }));
  const overload = new Overload({} as Observer);
  const callers = Array.from({ length: 200 }, () => ({
    turnCalls: 0,
    recentCalls: 0,
    isHeld: false,
    hold() {
      return (this.isHeld = true);
    },
    release() {
      this.isHeld = false;
    },
  }));
  overload.noteGivingUp();
  let calls = 0;
  for (let turn = 0; turn < 20; turn++) {
    const free = callers.filter(({ isHeld }) => !isHeld);
    calls = 10 * free.length;
    for (let call = 0; call < calls; call++) {
      user += microsPerCall;
      overload.count(free[call % free.length]!);
    }
    overload.endTurn(calls);
  }
  return calls;
}

it.each([
  { microsPerCall: 20, calls: 120 },
  { microsPerCall: 180, calls: 30 },
  { microsPerCall: 5000, calls: 10 },
])(
  "keeps a turn to $calls calls in an overload, if each takes $microsPerCall µs",
  ({ microsPerCall, calls }) => {
    expect(lastTurnOfOverload(microsPerCall)).toBe(calls);
  },
);
