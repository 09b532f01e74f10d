import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, WeirError, type Reason } from "../core/errors.js";
import type { Connection } from "./connection.js";
import { dial } from "./dial.js";
import type { Settings } from "./settings.js";

const LEAST_PAUSE_MS = 20;
const MOST_PAUSE_MS = 500;
/** A connection is given this long before it is doubted again. */
const TRUST_MS = 1000;
const DOUBTFUL: ReadonlySet<Reason> = new Set(["NOT_SERVING", "JOURNAL_FAILED", "OUTCOME_UNKNOWN"]);

/** The way to Weir: one connection at a time, replaced when it is lost or in doubt. */
export class Link {
  private current: Connection | undefined;
  /** The one in use, or else the next to try, is first. */
  private readonly addresses: string[];
  private readonly closing = new AbortController();
  private dialing: Promise<void> | undefined;
  private dialedAt = -Infinity;
  private outage: { readonly since: number; readonly cause: string } | undefined;

  constructor(private readonly settings: Settings) {
    this.addresses = [...settings.addresses];
  }

  get connection(): Connection | undefined {
    if (this.current?.isReady === false) this.lose(this.current);
    return this.current;
  }

  /** Resolves when there is a new connection. It keeps trying until then, but keeps no process alive. */
  connect(): Promise<void> {
    return (this.dialing ??= this.redial().finally(() => (this.dialing = undefined)));
  }

  /** Whether every node has been out of reach for this long. */
  isDownFor(ms: number): boolean {
    return this.outage !== undefined && performance.now() - this.outage.since >= ms;
  }

  unreachable(): WeirError {
    const cause = this.outage?.cause ?? `no answer from ${this.settings.addresses.join(" or ")}`;
    return new WeirError("NOT_SERVING", `cannot reach Weir (${cause}); nothing was applied`);
  }

  lose(connection: Connection): void {
    if (connection !== this.current) return;
    connection.retire();
    this.current = undefined;
    this.addresses.push(this.addresses.shift()!);
  }

  /** If a call's error puts the node in doubt, a better one is sought. Calls go on using it meanwhile. */
  consider({ reason }: WeirError): void {
    if (DOUBTFUL.has(reason) && performance.now() - this.dialedAt >= TRUST_MS) void this.connect();
  }

  close(): void {
    this.closing.abort();
    this.current?.close();
    this.current = undefined;
  }

  private async redial(): Promise<void> {
    const { signal } = this.closing;
    const since = performance.now();
    for (let pauseMs = LEAST_PAUSE_MS; !signal.aborted; pauseMs = Math.min(2 * pauseMs, MOST_PAUSE_MS)) {
      const waitMs = this.dialedAt + pauseMs * (1 - Math.random() / 2) - performance.now();
      if (waitMs > 0) await sleep(waitMs, undefined, { ref: false });
      try {
        signal.throwIfAborted();
        return this.use(await dial(this.addresses, this.settings, signal));
      } catch (error) {
        if (this.connection) return;
        this.outage = { since, cause: messageOf(error) };
      } finally {
        this.dialedAt = performance.now();
      }
    }
  }

  private use(connection: Connection): void {
    this.current?.retire();
    this.current = connection;
    this.outage = undefined;
    this.addresses.push(...this.addresses.splice(0, this.addresses.indexOf(connection.address)));
  }
}
