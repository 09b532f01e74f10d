import { WeirError } from "../core/errors.js";
import { Pipeline, type PipelineListener } from "./pipeline.js";
import { HEAD_START_MS, Search } from "./search.js";
import type { Settings } from "./settings.js";

/** While a pipeline still takes calls, its node has this long to greet the next before others are tried. */
const RENEWAL_HEAD_START_MS = 300;
/** Behind a load balancer, one bad node may take an attempt or two, but hardly this many rounds of them. */
const CHOOSY_ROUNDS = 3;
/** A search that has gone on for this long is no longer a step from one node to another. */
const LOST_AFTER_MS = 1400;

export interface LinkListener extends PipelineListener {
  /** There is a new pipeline. */
  onRenewal(): void;
  /** Weir will open no pipeline for this client, which is no outage. */
  onRefusal(error: WeirError): void;
}

/**
 * The way to Weir: one pipeline after another, each opened while the last still takes calls. Every renewal is
 * a search, which stays on the same connection unless its node is silent or not serving. So the same steps
 * that keep a stream short for proxies also move the client off a bad node.
 */
export class Link {
  private current: Pipeline | undefined;
  private search: Search | undefined;
  /** Whether a call has timed out while it waited for this search. */
  private hasFailedCall = false;

  constructor(
    private readonly path: string,
    private readonly settings: Settings,
    private readonly listener: LinkListener,
  ) {}

  /** Whether the client is in touch with a cluster, or only between two of its nodes. */
  get reachesCluster(): boolean {
    return this.current?.state?.clustered === true && !this.hasSearchedFor(LOST_AFTER_MS);
  }

  /** The pipeline that takes calls now, if there is one. Asking sees to it that there will be another. */
  pipeline(): Pipeline | undefined {
    const { current } = this;
    if (!this.search && (!current || current.isNearlySpent)) this.renew();
    return current?.isOpen ? current : undefined;
  }

  /** Whether Weir refuses this client, or has been out of reach for this long. A stall of this process is neither. */
  isDownFor(ms: number): boolean {
    return this.search?.refusal !== undefined || (this.hasFailedCall && this.hasSearchedFor(ms));
  }

  /** Notes that a call is failing before it could be sent, and returns the error to give it. */
  failUnsent(): WeirError {
    if (this.search?.refusal) return this.search.refusal;
    if (!this.search || this.current?.isOpen) {
      return new WeirError(
        "DEADLINE_PASSED",
        "the deadline passed before the call was sent; nothing was applied",
      );
    }
    this.hasFailedCall = true;
    return new WeirError("NOT_SERVING", `cannot reach Weir (${this.search.cause}); nothing was applied`);
  }

  close(): void {
    this.search?.stop();
    this.current?.retire();
    this.current?.connection.close();
  }

  private hasSearchedFor(ms: number): boolean {
    return this.search !== undefined && performance.now() - this.search.beganAt >= ms;
  }

  private renew(): void {
    const { current, path, settings, listener } = this;
    // A connection that has been idle may have been forgotten by the network, and a call is waiting.
    const idleHeadStartMs = Math.min(HEAD_START_MS, (settings.timeoutMs ?? Infinity) / 4);
    this.search = new Search(settings, {
      kept: current?.connection,
      keptHeadStartMs: current?.isOpen ? RENEWAL_HEAD_START_MS : idleHeadStartMs,
      choosyRounds: current?.state?.serving === false ? 1 : CHOOSY_ROUNDS,
      hasCalls: () => listener.hasCalls(),
      open: (connection) => new Pipeline(connection, path, listener),
      onFound: (pipeline) => this.use(pipeline),
      onRefusal: (error) => listener.onRefusal(error),
    });
  }

  private use(pipeline: Pipeline): void {
    const last = this.current;
    this.current = pipeline;
    this.search = undefined;
    this.hasFailedCall = false;
    last?.retire();
    if (last?.connection !== pipeline.connection) last?.connection.retire();
    this.listener.onRenewal();
  }
}
