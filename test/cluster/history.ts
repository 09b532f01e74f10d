/** One request of cost 1, as its caller saw it. Times are `Date.now()`'s, which the servers share. */
export interface Call {
  key: string;
  limit: number;
  windowMs: number;
  sentAt: number;
  endedAt: number;
  /** `failed` means that Weir said it was not applied. */
  outcome: "admitted" | "refused" | "failed" | "unknown";
  /** When it was decided, and the usage that it reported. Set if admitted or refused. */
  timestampMs?: number;
  used?: number;
  /** Names the stream that it went on. A history lists a stream's calls in the order sent. */
  stream?: number;
}

/** A call with no answer may run a little after its caller gave up. */
const LATE_MS = 10_000;

/** Every way in which a history breaks Weir's guarantees. */
export function violationsIn(history: Call[]) {
  const byKey = new Map<string, Call[]>(history.map(({ key }) => [key, []]));
  for (const call of history) byKey.get(call.key)!.push(call);
  return [...byKey.values()].flatMap((calls) => [...checkCounts(calls), ...checkOrder(calls)]);
}

function* checkCounts(calls: Call[]) {
  const admitted = calls.filter(({ outcome }) => outcome === "admitted");
  const unknown = calls.filter(({ outcome }) => outcome === "unknown");
  for (const call of calls) {
    const { limit, windowMs, timestampMs: time, used, outcome } = call;
    if (time === undefined || used === undefined) continue;
    const inWindow = admitted.filter(
      ({ timestampMs }) => timestampMs! > time - windowMs && timestampMs! <= time,
    );
    const known = inWindow.filter((other) => other === call || other.endedAt < call.sentAt).length;
    const possible =
      inWindow.length +
      unknown.filter(({ sentAt, endedAt }) => sentAt <= call.endedAt && endedAt + LATE_MS > time - windowMs)
        .length;

    const where = JSON.stringify(call);
    if (inWindow.length > limit) yield `over-admission: ${inWindow.length} in the window of ${where}`;
    else if (used < known) yield `lost write: ${known} were acknowledged before ${where}`;
    else if (outcome === "refused" && possible < limit) {
      yield `unjustified refusal: at most ${possible} before ${where}`;
    } else if (used > possible) yield `charge from nowhere: at most ${possible} before ${where}`;
  }
}

/** While nothing leaves the window, each admission on a stream must find more usage than the one before. */
function* checkOrder(calls: Call[]) {
  const last = new Map<number, Call>();
  for (const call of calls) {
    if (call.outcome !== "admitted" || call.stream === undefined) continue;
    const before = last.get(call.stream);
    const isFirstWindow = call.endedAt - calls[0]!.sentAt < call.windowMs / 2;
    if (before && isFirstWindow && call.used! <= before.used!) {
      yield `out of order: ${JSON.stringify([before, call])}`;
    }
    last.set(call.stream, call);
  }
}
