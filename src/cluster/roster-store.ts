import type { Roster } from "./roster.js";

export interface StoredRoster {
  readonly roster: Roster;
  readonly sequence: number;
}

/** The last thing written under a lease's id. */
export interface Heartbeat {
  readonly sequence: number;
  readonly isRevoked: boolean;
}

/**
 * Where the roster and the heartbeats are kept. Each has a compare-and-set of its own, so a heartbeat races
 * with nothing but the revocation of its lease. Sequence numbers only grow, and zero stands for "not there".
 *
 * A read may be out of date. A write that rejects may still be made later, if what it expected is still there.
 */
export interface RosterStore {
  read(): Promise<StoredRoster>;
  /** Returns undefined, having changed nothing, if the roster is no longer the one that was read. */
  replace(stored: StoredRoster, roster: Roster): Promise<StoredRoster | undefined>;

  /** By lease. Some may be missing. */
  readHeartbeats(): Promise<Map<string, Heartbeat>>;
  readHeartbeat(lease: string): Promise<Heartbeat | undefined>;
  /** Returns the new heartbeat's sequence number, or undefined if the last one's is not `after`. */
  beat(lease: string, after: number): Promise<number | undefined>;
  /** Returns false if the last heartbeat's sequence number is not `after`. */
  revoke(lease: string, after: number): Promise<boolean>;
  /** Deletes what is kept of a revoked lease. */
  forget(lease: string): Promise<void>;

  /** Only a hint, to speed a hand-over: every node polls the roster anyway. */
  announceChange(): void;
  onChange(listener: () => void): void;

  /** The store's own clock at some moment during the call, and how many copies it keeps. */
  describe(): Promise<{ readonly unixMs: number; readonly replicas: number }>;
}
