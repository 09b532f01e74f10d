/** One request of cost 1, alone or in a batch. Times are the simulation's true time. */
export interface Check {
  readonly key: string;
  readonly limit: number;
  readonly windowMs: number;
  /** Names the stream that it went on, if any. */
  readonly stream: string | undefined;
  readonly sentAtMs: number;
  endedAtMs: number;
  /** A peek, a refusal and a failure all count for nothing. */
  counts: "yes" | "no" | "maybe";
  /** The usage that its answer says it found, if it had one. */
  found?: number;
}

/** No check with this window leaves it during a run. */
export const LASTING_MS = 86_400_000;
/** A hand-over takes clocks that are this close to agree, so it can move the end of a window by as much. */
const SLACK_MS = 250;

/**
 * Every way in which the answers differ from those of a plain list of admissions for each key. A check took
 * effect at some moment between its sending and its answer, so the list gives a least and a most for each.
 * `checks` are in the order sent. Windows may end late by `lateMs`.
 */
export function violationsIn(checks: readonly Check[], lateMs: number) {
  const keys = new Set(checks.map(({ key }) => key));
  return [...keys].flatMap((key) => [
    ...checkKey(
      checks.filter((check) => check.key === key),
      lateMs,
    ),
  ]);
}

function* checkKey(checks: readonly Check[], lateMs: number) {
  for (const [index, check] of checks.entries()) {
    const { limit, windowMs, stream, sentAtMs, endedAtMs, found } = check;
    if (found === undefined) continue;
    const others = checks.filter((other) => other !== check);
    const admitted = others.filter(({ counts }) => counts === "yes");
    const least = admitted.filter(
      (other) => other.endedAtMs < sentAtMs && other.sentAtMs + windowMs - SLACK_MS > endedAtMs,
    ).length;
    const most = others.filter(
      (other) =>
        other.counts !== "no" &&
        other.sentAtMs <= endedAtMs &&
        (other.counts === "maybe" || other.endedAtMs + windowMs + SLACK_MS + lateMs > sentAtMs),
    ).length;
    const fault = (name: string) => `${name}: ${JSON.stringify({ ...check, least, most })}`;
    if (found < least) yield fault("lost write");
    if (found > most) yield fault("charge from nowhere");

    if (check.counts === "yes") {
      const sameWindow = admitted.filter(
        (other) =>
          other.sentAtMs >= sentAtMs && Math.max(endedAtMs, other.endedAtMs) < sentAtMs + windowMs - SLACK_MS,
      );
      if (sameWindow.length >= limit) yield fault("over-admission");
    }
    if (windowMs !== LASTING_MS) continue;
    // Usage only grows here, so what each check found puts them all in one order.
    const left = ({ found = 0, counts }: Check) => found + Number(counts === "yes");
    const earlier = checks.slice(0, index);
    if (earlier.some((other) => other.endedAtMs < sentAtMs && left(other) > found)) yield fault("stale read");
    if (check.counts !== "yes") continue;
    if (admitted.some((other) => other.found === found)) yield fault("one place given twice");
    if (
      earlier.some(
        (other) => stream && other.stream === stream && other.counts === "yes" && left(other) > found,
      )
    ) {
      yield fault("out of order");
    }
  }
}
