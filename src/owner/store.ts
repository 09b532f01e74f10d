import type { Logger } from "pino";
import type { ConfigStatus } from "../../generated/weir/v1/admin.js";
import type { Memory } from "../core/memory.js";
import type { Clock } from "../journal/clock.js";
import type { Windows } from "../journal/ledger.js";
import type { OwnerResources } from "./local-owner.js";
import type { Owner } from "./owner.js";

/** What a store needs from the node around it. */
export interface StoreResources extends OwnerResources {
  readonly clock: Clock;
  readonly memory: Memory;
  readonly logger: Logger;
  readonly version: string;
  /** How long this node's policies and settings want logs kept. */
  windows(): Windows;
  /** The listener runs in the same turn as a change of `policies`, and must pass `windows` to every ledger. */
  onWindowsChange(listener: () => void): void;
  /** This node's configuration, for GetStatus. */
  configStatus(): { policies?: ConfigStatus; envoy?: ConfigStatus };
  /** Tells health checks whether calls are being answered. */
  setServing(isServing: boolean): void;
}

/** One direction of an ordered link to another node. */
export interface Pipe {
  send(message: Buffer): void;
  close(): void;
}

/** Takes a stream from somebody who claims to be a node: given the way out to them, returns their way in. */
export type AcceptPeer = (outgoing: Pipe) => Pipe;

/** The journal's health in this process, and the entries in its memory. */
export interface StoreStats {
  readonly keys: number;
  readonly journalBytes: number;
  readonly journalFailures: number;
  /** In a cluster, how far this machine's wall clock is ahead of NATS's. */
  readonly clockSkewMs?: number | undefined;
}

/** Where all the shards are: in this process, or across a cluster. It takes calls from its construction on. */
export interface Store extends Owner {
  /** Resolves once it serves. `address` is where this node takes calls. */
  open(address: string): Promise<void>;
  stats(): StoreStats;
  close(): Promise<void>;
  /** Set in a cluster. */
  readonly acceptPeer?: AcceptPeer;
  /** Hands this node's shards to the others, which needs its port still open. It goes on routing calls. */
  leave?(): Promise<void>;
}
