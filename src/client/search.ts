import dns from "node:dns";
import { isIP } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expected, messageOf, WeirError } from "../core/errors.js";
import { Connection } from "./connection.js";
import { isOutage } from "./failures.js";
import type { Pipeline } from "./pipeline.js";
import type { Address, Settings } from "./settings.js";

/** Each attempt has this head start on the next, so that a silent node delays nobody for long. */
export const HEAD_START_MS = 100;
const LEAST_PAUSE_MS = 20;
const MOST_PAUSE_MS = 500;

export interface SearchPlan {
  /** The connection to try first, and its head start. */
  readonly kept: Connection | undefined;
  readonly keptHeadStartMs: number;
  /** After this many rounds, a node that is not serving will do, and a refusal is believed. */
  readonly choosyRounds: number;
  hasCalls(): boolean;
  open(connection: Connection): Pipeline;
  onFound(pipeline: Pipeline): void;
  onRefusal(error: WeirError): void;
}

/**
 * A race for a pipeline to a node that is serving. It tries the connection that the client already has, and
 * then each IP of each address, round after round, since a load balancer may lead elsewhere each time. An
 * attempt begins when the one before has failed or used its head start. The first good greeting wins.
 */
export class Search {
  readonly beganAt = performance.now();
  /** Set while every node answers that the client is at fault, as it is with a wrong token. */
  refusal: WeirError | undefined;
  private readonly racing = new Set<Pipeline>();
  /** A slow lookup takes one of Node's few threads, so a name has only one at a time. */
  private readonly resolving = new Set<Address>();
  /** The last failure of each address, or of each of its IPs. */
  private readonly failures = new Map<string, WeirError>();
  /** The newest pipeline to a node that is not serving. */
  private standby: Pipeline | undefined;
  private isOver = false;

  constructor(
    private readonly settings: Settings,
    private readonly plan: SearchPlan,
  ) {
    void this.run();
  }

  /** Why nothing has been found yet. */
  get cause(): string {
    const causes = [...this.failures].map(([name, { message }]) => `${name}: ${message}`);
    return (
      causes.join("; ") || `no answer from ${this.settings.addresses.map(({ text }) => text).join(" or ")}`
    );
  }

  /** Ends the race, and closes all that it opened but the winner. */
  stop(winner?: Pipeline): void {
    this.isOver = true;
    for (const pipeline of [...this.racing, this.standby]) if (pipeline !== winner) this.drop(pipeline);
    if (winner) this.plan.onFound(winner);
  }

  private async run(): Promise<void> {
    const { kept, keptHeadStartMs, choosyRounds } = this.plan;
    const addresses = [...this.settings.addresses];
    if (kept?.isOpen) {
      await within(keptHeadStartMs, this.attempt(kept, undefined));
      addresses.push(...addresses.splice(addresses.indexOf(kept.address), 1));
    }
    for (let round = 1; !this.isOver; round++) {
      for (const address of addresses) await within(HEAD_START_MS, this.tryAddress(address));
      if (round >= choosyRounds) this.settleForLess();
      const pauseMs = Math.min(LEAST_PAUSE_MS * 2 ** (round - 1), MOST_PAUSE_MS);
      await sleep(pauseMs * (1 - Math.random() / 2), undefined, { ref: false });
      // A socket that is connecting keeps the process alive. This gap lets one that has finished exit.
      if (!this.plan.hasCalls()) await sleep(MOST_PAUSE_MS, undefined, { ref: false });
    }
  }

  /** A node that is not serving can still say why, and may be only starting. */
  private settleForLess(): void {
    if (this.isOver) return;
    if (this.standby?.isOpen) return this.stop(this.standby);
    const failures = [...this.failures.values()];
    const hasHeardFromAll = this.racing.size + this.resolving.size === 0;
    this.refusal = hasHeardFromAll && !failures.some(isOutage) ? failures[0] : undefined;
    if (this.refusal) this.plan.onRefusal(this.refusal);
  }

  private async tryAddress(address: Address): Promise<void> {
    for (const ip of await this.resolve(address)) {
      if (this.isOver) return;
      const name = ip === address.host ? address.text : `${address.text} at ${ip}`;
      await within(HEAD_START_MS, this.attempt(new Connection(address, ip, this.settings), name));
    }
  }

  private async resolve(address: Address): Promise<string[]> {
    if (this.isOver || this.resolving.has(address)) return [];
    if (isIP(address.host)) return [address.host];
    this.resolving.add(address);
    try {
      const ips = await dns.promises.lookup(address.host, { all: true });
      this.failures.delete(address.text);
      return ips.map((each) => each.address);
    } catch (cause) {
      this.failures.set(address.text, new WeirError("NOT_SERVING", messageOf(cause)));
      return [];
    } finally {
      this.resolving.delete(address);
    }
  }

  /** A failure is recorded under `name`. The kept connection has none, since its address is tried afresh. */
  private async attempt(connection: Connection, name: string | undefined): Promise<void> {
    const pipeline = this.plan.open(connection);
    this.racing.add(pipeline);
    try {
      const { serving } = await pipeline.greeting;
      if (this.isOver) return;
      if (serving) return this.stop(pipeline);
      this.drop(this.standby);
      this.standby = pipeline;
    } catch (cause) {
      if (name !== undefined) this.failures.set(name, expected(cause));
      this.drop(pipeline);
    } finally {
      this.racing.delete(pipeline);
    }
  }

  private drop(pipeline: Pipeline | undefined): void {
    pipeline?.retire();
    if (pipeline?.connection !== this.plan.kept) pipeline?.connection.close();
  }
}

/** Waits for the promise, but for no longer than `ms`. */
function within(ms: number, promise: Promise<void>): Promise<void> {
  return Promise.race([promise, sleep(ms, undefined, { ref: false })]);
}
