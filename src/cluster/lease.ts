import type { Logger } from "pino";
import { Loop } from "./loop.js";
import type { RosterStore } from "./roster-store.js";

export const BEAT_MS = 300;
/** A lease that has had no heartbeat for this long may be revoked. */
export const LEASE_MS = 3000;
/** Its holder stops relying on it a little sooner, in case its clock runs slow. */
const MARGIN_MS = 100;

/**
 * This node's lease. Each heartbeat that is stored renews it, from the moment when that was sent.
 *
 * Another node revokes it by writing over a heartbeat that it has watched for `LEASE_MS`. Both write by
 * compare-and-set, so a lease is never revoked while it is live, and never renewed once it is revoked.
 * The node then takes a new one, under a new id.
 */
export class Lease {
  id = "";
  readonly loop: Loop;
  /** The last heartbeat's sequence number, or zero if a new lease is needed. */
  private sequence = 0;
  private generation = 0;
  private endsAtMs = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly nodeId: string,
    private readonly store: RosterStore,
    logger: Logger,
    /** Called when `isLive` may have changed. */
    private readonly onChange: () => void,
  ) {
    this.loop = new Loop("renew the lease", logger, () => this.renew());
  }

  get isLive(): boolean {
    return performance.now() < this.endsAtMs;
  }

  /** Revokes it, so that the other nodes need not wait for it to run out. */
  async giveUp(): Promise<void> {
    await this.loop.stop();
    const { isLive } = this;
    this.endsAtMs = 0;
    clearTimeout(this.timer);
    if (isLive && (await this.store.revoke(this.id, this.sequence))) this.store.announceChange();
  }

  /** Sends one heartbeat. Returns the milliseconds until the next is due. */
  private async renew(): Promise<number> {
    if (this.sequence === 0) this.begin();
    const sentAtMs = performance.now();
    const sequence = await this.store.beat(this.id, this.sequence);
    if (sequence === undefined) {
      // Either the lease was revoked, or an earlier heartbeat was stored and its answer lost.
      const last = await this.store.readHeartbeat(this.id);
      this.sequence = last && !last.isRevoked ? last.sequence : 0;
      return 0;
    }
    this.sequence = sequence;
    this.extendTo(sentAtMs + LEASE_MS - MARGIN_MS);
    return sentAtMs + BEAT_MS - performance.now();
  }

  /**
   * Every attempt at a first heartbeat uses a new id. That heartbeat is stored if its id has none yet, which is
   * also true once a revoked lease has been deleted, so reusing an id could bring a revoked lease back.
   */
  private begin(): void {
    this.id = `${this.nodeId}-${++this.generation}`;
    this.endsAtMs = 0;
    this.onChange();
  }

  private extendTo(endsAtMs: number): void {
    const wasLive = this.isLive;
    this.endsAtMs = endsAtMs;
    clearTimeout(this.timer);
    // Halfway through the margin, since a timer can fire a little early.
    this.timer = setTimeout(this.onChange, Math.max(1, endsAtMs + MARGIN_MS / 2 - performance.now()));
    if (!wasLive) this.onChange();
  }
}
