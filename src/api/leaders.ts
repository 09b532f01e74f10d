import type {
  CounterUsage,
  LogUsage,
  TopKeysRequest,
  TopKeysResponse,
} from "../../generated/weir/v1/admin.js";

export const DEFAULT_TOP_KEYS = 10;

/** The entries with the highest scores so far. An entry offered twice counts once. */
class Leaders<Entry> {
  /** A score must beat this to matter. */
  threshold = 0;
  private entries = new Map<string, Entry>();

  constructor(
    private readonly count: number,
    private readonly nameOf: (entry: Entry) => unknown[],
    private readonly scoreOf: (entry: Entry) => number,
  ) {}

  offer(entry: Entry): void {
    if (this.scoreOf(entry) <= this.threshold) return;
    this.entries.set(JSON.stringify(this.nameOf(entry)), entry);
    if (this.entries.size >= 2 * this.count) this.threshold = this.scoreOf(this.best().at(-1)!);
  }

  best(): Entry[] {
    const best = [...this.entries]
      .sort(([, a], [, b]) => this.scoreOf(b) - this.scoreOf(a))
      .slice(0, this.count);
    this.entries = new Map(best);
    return [...this.entries.values()];
  }
}

export function leadersFor({
  count = DEFAULT_TOP_KEYS,
}: TopKeysRequest): [Leaders<CounterUsage>, Leaders<LogUsage>] {
  return [
    new Leaders<CounterUsage>(
      count,
      (usage) => [usage.namespace, usage.key],
      (usage) => usage.hits!,
    ),
    new Leaders<LogUsage>(
      count,
      (usage) => [
        usage.namespace,
        usage.key,
        usage.policy ||
          usage.rules.map(({ kind, name, windowMs, perRequest }) => [kind, name, windowMs, perRequest]),
      ],
      // The deciding rule may be a short one that has emptied, while a long one has much in it.
      (usage) => Math.max(usage.used!, ...usage.rules.map(({ used }) => used!)),
    ),
  ];
}

/** The busiest keys of several owners, as one list. */
export function mergeTopKeys(request: TopKeysRequest, parts: readonly TopKeysResponse[]): TopKeysResponse {
  const [counters, logs] = leadersFor(request);
  for (const part of parts) {
    for (const usage of part.counters) counters.offer(usage);
    for (const usage of part.logs) logs.offer(usage);
  }
  return { counters: counters.best(), logs: logs.best() };
}
