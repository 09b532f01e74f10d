import type { Heartbeat } from "./roster-store.js";

/**
 * The most silence that one reading can add. A longer gap between readings means that this node or NATS stalled,
 * and the other nodes should not lose their leases for that.
 */
const MAX_GAP_MS = 1000;

interface Watched {
  /** The highest seen, since a reading can be older than the one before. */
  readonly sequence: number;
  readonly silentMs: number;
  readonly wasRenewed: boolean;
}

/** How long each lease has gone without a heartbeat, by this node's clock: never more than it truly has. */
export class Heartbeats {
  private watched = new Map<string, Watched>();
  private readAtMs = 0;

  observe(heartbeats: ReadonlyMap<string, Heartbeat>, nowMs: number): void {
    const gapMs = Math.min(nowMs - this.readAtMs, MAX_GAP_MS);
    this.readAtMs = nowMs;
    this.watched = new Map(
      [...heartbeats].map(([lease, { sequence }]) => {
        const last = this.watched.get(lease);
        if (last && sequence <= last.sequence) return [lease, { ...last, silentMs: last.silentMs + gapMs }];
        return [lease, { sequence, silentMs: 0, wasRenewed: Boolean(last?.sequence) }];
      }),
    );
  }

  /** Whether this node has seen one heartbeat follow another. A single one may have been left by a dead node. */
  wasRenewed(lease: string): boolean {
    return this.watched.get(lease)?.wasRenewed ?? false;
  }

  silentMs(lease: string): number {
    return this.watched.get(lease)?.silentMs ?? 0;
  }
}
