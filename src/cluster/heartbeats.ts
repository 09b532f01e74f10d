import type { Member } from "./roster.js";

/** A longer gap between two readings is this node's own trouble, or NATS's, and says nothing of the others. */
const MAX_GAP_MS = 1000;

/** How long each member has gone without a heartbeat, by this node's clock: never more than it truly has. */
export class Heartbeats {
  private heard = new Map<string, { beat: number; silentMs: number; hasBeaten: boolean }>();
  private readAtMs = 0;

  observe(members: readonly Member[], nowMs: number): void {
    const gapMs = Math.min(nowMs - this.readAtMs, MAX_GAP_MS);
    this.readAtMs = nowMs;
    this.heard = new Map(
      members.map(({ id, beat }) => {
        const last = this.heard.get(id);
        if (last?.beat === beat) return [id, { ...last, silentMs: last.silentMs + gapMs }];
        return [id, { beat, silentMs: 0, hasBeaten: last !== undefined }];
      }),
    );
  }

  /** Whether this node has seen it renew its lease, as against finding it listed. */
  hasBeaten(id: string): boolean {
    return this.heard.get(id)?.hasBeaten ?? false;
  }

  silentFor(ms: number): Set<string> {
    return new Set([...this.heard].filter(([, { silentMs }]) => silentMs > ms).map(([id]) => id));
  }
}
