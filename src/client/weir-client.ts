import type { GetStatusResponse, InspectResponse, TopKeysResponse } from "../../generated/weir/v1/admin.js";
import { encode } from "../api/codec.js";
import type { Role } from "../api/context.js";
import { OPERATIONS, PIPELINES, PROBE, type Method } from "../api/operations.js";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type { Key } from "../core/key-bytes.js";
import { Aborts } from "./aborts.js";
import type * as api from "./api.js";
import { Whole } from "./call.js";
import { fallbackOf, jointFallback, type Fallback, type JointReply } from "./failures.js";
import * as requests from "./requests.js";
import { Sender } from "./sender.js";
import { checkCallOptions, settingsOf, type Settings } from "./settings.js";

/** A pipeline's message holds the call's id, method and timeout as well as its request. */
const MAX_REQUEST_BYTES = MAX_MESSAGE_BYTES - 128;
/** `acquire` asks again at least this often, since a refund, a reset or a new limit can shorten a wait. */
const LONGEST_SLEEP_MS = 10_000;

/**
 * A client for one Weir node, or for any of a cluster's. Calls made at the same time share messages, so
 * make one client and use it everywhere. A call whose outcome is unknown is never sent again.
 */
export class WeirClient {
  private readonly settings: Settings;
  /** Each role has its own pipelines. A sender connects at its first call. */
  private readonly senders: Readonly<Record<Role, Sender>>;
  private readonly sleepers = new Aborts();
  private readonly closing = new AbortController();
  private closed: Promise<unknown> | undefined;

  /** An address is `HOST:PORT`. The first call connects. */
  constructor(address: string | readonly string[], options: api.ClientOptions = {}) {
    this.settings = settingsOf(address, options);
    const senderFor = (role: Role): Sender => new Sender(PIPELINES[role], this.settings);
    this.senders = { anyone: senderFor("anyone"), caller: senderFor("caller"), admin: senderFor("admin") };
  }

  /** Decides one request, and charges it if it fits. A refusal is a result, not an error. */
  allow(check: api.Check, options?: api.CheckOptions): Promise<api.Decision> {
    return new Promise((resolve, reject) => {
      const request = requests.allowRequest(check, this.settings.namespace);
      this.admit(options);
      this.senders.caller.start(
        OPERATIONS.allow,
        request,
        options,
        this.fallbackFor(options),
        resolve,
        reject,
      );
    });
  }

  /** Charges every check, or none if any is refused. */
  async allowAll(checks: readonly api.Check[], options?: api.CheckOptions): Promise<api.JointDecision> {
    const items = requests.jointRequests(checks, this.settings.namespace);
    const bytes = encode(OPERATIONS.allow.input, { requests: items, allOrNothing: true });
    if (bytes.length > MAX_REQUEST_BYTES) {
      throw new WeirError(
        "MESSAGE_TOO_LARGE",
        `the checks take ${bytes.length} bytes, more than ${MAX_REQUEST_BYTES}`,
      );
    }
    this.admit(options);
    const request = new Whole(items, bytes);
    const each = this.fallbackFor(options);
    const fallback = each && jointFallback(each, items.length);
    const { responses, ...verdict } = await new Promise<JointReply>((resolve, reject) =>
      this.senders.caller.start(OPERATIONS.allow, request, options, fallback, resolve, reject),
    );
    return { ...verdict, decisions: responses };
  }

  /** Waits until a check is allowed, and charges it. `timeoutMs` bounds each try; `signal` bounds the wait. */
  async acquire(check: api.Check & { mode?: undefined }, options?: api.CheckOptions): Promise<api.Decision> {
    const { mode, timestampMs } = check as api.Check;
    if ((mode ?? timestampMs) !== undefined) {
      throw new WeirError("INVALID_FIELD", "acquire waits in real time, and takes no mode or timestampMs");
    }
    const signals = options?.signal ? [this.closing.signal, options.signal] : [this.closing.signal];
    for (;;) {
      const decision = await this.allow(check, options);
      if (decision.allowed) return decision;
      if (decision.exceedsLimit) {
        throw new WeirError(
          "INVALID_FIELD",
          `the cost is above the limit of ${decision.limit!}, and can never pass`,
        );
      }
      // Without the jitter, all who were refused together would come back together.
      const waitMs = Math.min(decision.retryAfterMs, LONGEST_SLEEP_MS);
      await this.sleepers.sleep(waitMs + Math.random() * (10 + waitMs / 10), signals);
    }
  }

  /** Takes back admitted cost, as far as it is still in the window. */
  async refund(refund: api.Refund, options?: api.CallOptions): Promise<{ refunded: number }> {
    const request = requests.refundRequest(refund, this.settings.namespace);
    const { refunded = 0 } = await this.call(OPERATIONS.refund, request, options);
    return { refunded };
  }

  /** Forgets a log's usage. */
  async reset(log: api.Log, options?: api.CallOptions): Promise<{ cleared: boolean }> {
    const request = requests.resetRequest(log, this.settings.namespace);
    const { cleared = false } = await this.call(OPERATIONS.reset, request, options);
    return { cleared };
  }

  /** Records a hit, and gives the key's hits in the last five minutes, this one included. */
  hit(hit: api.Hit, options?: api.CallOptions): Promise<api.Count> {
    return new Promise((resolve, reject) => {
      const request = requests.hitRequest(hit, this.settings.namespace);
      this.admit(options);
      this.senders.caller.start(OPERATIONS.hit, request, options, undefined, resolve, reject);
    });
  }

  /** Counts a key's hits, without adding one. */
  async getHits(query: api.HitsQuery, options?: api.CallOptions): Promise<api.CountSeries> {
    const request = requests.getHitsRequest(query, this.settings.namespace);
    const { hits = 0, ...rest } = await this.call(
      { ...OPERATIONS.getHits.single, role: "caller" },
      request,
      options,
    );
    return { hits, ...rest };
  }

  /** Forgets a key's hits. */
  async resetHits(key: api.Key, options?: api.CallOptions): Promise<{ cleared: boolean }> {
    const request = requests.keyRequest(key, this.settings.namespace);
    const { cleared = false } = await this.call(OPERATIONS.resetHits, request, options);
    return { cleared };
  }

  /** Everything held for one key. Like `topKeys` and `getStatus`, it needs an admin token if there are tokens. */
  async inspect(key: api.Key, options?: api.CallOptions): Promise<InspectResponse> {
    const request = requests.keyRequest(key, this.settings.namespace);
    return this.call(OPERATIONS.inspect, request, options);
  }

  /** The busiest counters and logs. */
  async topKeys(query: api.TopKeysQuery = {}, options?: api.CallOptions): Promise<TopKeysResponse> {
    const request = requests.topKeysRequest(query, this.settings.namespace || undefined);
    return this.call(OPERATIONS.topKeys, request, options);
  }

  /** The version, keys, memory, policies, shards and nodes. */
  getStatus(options?: api.CallOptions): Promise<GetStatusResponse> {
    return this.call(OPERATIONS.getStatus, {}, options);
  }

  /** Whether a node that takes calls can be found. It rejects if no node can be reached. */
  async health(options?: api.CallOptions): Promise<{ serving: boolean }> {
    const { serving } = await this.call(PROBE, {}, options);
    return { serving };
  }

  /** Takes no more calls, lets those already made finish, and disconnects. It never rejects. */
  async close(): Promise<void> {
    this.closing.abort();
    this.closed ??= Promise.all(Object.values(this.senders).map((sender) => sender.close()));
    await this.closed;
  }

  private fallbackFor(options: api.CheckOptions | undefined): Fallback<api.Decision> | undefined {
    return options?.onOutage === undefined ? this.settings.fallback : fallbackOf(options.onOutage);
  }

  /** Throws unless a call with these options can be made. */
  private admit(options: api.CallOptions | undefined): void {
    if (this.closed) throw new Error("the Weir client is closed");
    if (options !== undefined) checkCallOptions(options);
  }

  /** Makes a call that is not an item of a batch. It keeps its place among the calls on its key. */
  private call<In extends object, Out>(
    method: Method<In, Out> & { readonly role: Role },
    request: In,
    options: api.CallOptions | undefined,
  ): Promise<Out> {
    return new Promise((resolve, reject) => {
      this.admit(options);
      const whole = new Whole("key" in request ? [request as In & Key] : [], encode(method.input, request));
      this.senders[method.role].start(method, whole, options, undefined, resolve, reject);
    });
  }
}
