import type { GetStatusResponse, InspectResponse, TopKeysResponse } from "../../generated/weir/v1/admin.js";
import { encode } from "../api/codec.js";
import { OPERATIONS, type Method } from "../api/operations.js";
import { MAX_MESSAGE_BYTES } from "../core/bounds.js";
import { WeirError } from "../core/errors.js";
import type * as api from "./api.js";
import { Joint, Unary } from "./call.js";
import { HEALTH_CHECK, isServing } from "./dial.js";
import { Dispatcher } from "./dispatcher.js";
import { fallbackOf, jointFallback, type Fallback, type JointReply } from "./failures.js";
import * as requests from "./requests.js";
import type { Sender } from "./sender.js";
import { settingsOf, type Settings } from "./settings.js";

/** `acquire` asks again at least this often, since a refund, a reset or a new limit can shorten a wait. */
const LONGEST_SLEEP_MS = 10_000;

/**
 * A client for one Weir node, or for any of a cluster's. Calls made at the same time share messages, so
 * make one client and use it everywhere. A call whose outcome is unknown is never sent again.
 */
export class WeirClient {
  private readonly settings: Settings;
  private readonly dispatcher: Dispatcher;

  /** An address is `HOST:PORT`. The first call connects. */
  constructor(address: string | readonly string[], options: api.ClientOptions = {}) {
    this.settings = settingsOf(address, options);
    this.dispatcher = new Dispatcher(this.settings);
  }

  /** Decides one request, and charges it if it fits. A refusal is a result, not an error. */
  allow(check: api.Check, options?: api.CheckOptions): Promise<api.Decision> {
    return new Promise((resolve, reject) => {
      const { dispatcher } = this;
      const request = requests.allowRequest(check, this.settings.namespace);
      dispatcher.start(dispatcher.limits, request, options, this.fallbackFor(options), resolve, reject);
    });
  }

  /** Charges every check, or none if any is refused. */
  async allowAll(checks: readonly api.Check[], options?: api.CheckOptions): Promise<api.JointDecision> {
    const { dispatcher } = this;
    const items = requests.jointRequests(checks, this.settings.namespace);
    const message = encode(OPERATIONS.allow.input, { requests: items, allOrNothing: true });
    if (message.length > MAX_MESSAGE_BYTES) {
      throw new WeirError(
        "MESSAGE_TOO_LARGE",
        `the checks take ${message.length} bytes, more than ${MAX_MESSAGE_BYTES}`,
      );
    }
    const joint = new Joint(
      items.map(({ key }) => key),
      message,
    );
    const fallback = this.fallbackFor(options);
    const { responses, ...verdict } = await new Promise<JointReply>((resolve, reject) =>
      dispatcher.start(
        dispatcher.limits,
        joint,
        options,
        fallback && jointFallback(fallback, items.length),
        resolve,
        reject,
      ),
    );
    return { ...verdict, decisions: responses };
  }

  /** Waits until a check is allowed, and charges it. `timeoutMs` bounds each try; `signal` bounds the wait. */
  async acquire(check: api.Check & { mode?: undefined }, options?: api.CheckOptions): Promise<api.Decision> {
    const { mode, timestampMs } = check as api.Check;
    if ((mode ?? timestampMs) !== undefined) {
      throw new WeirError("INVALID_FIELD", "acquire waits in real time, and takes no mode or timestampMs");
    }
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
      await this.dispatcher.sleep(waitMs + Math.random() * (10 + waitMs / 10), options?.signal);
    }
  }

  /** Takes back admitted cost, as far as it is still in the window. */
  async refund(refund: api.Refund, options?: api.CallOptions): Promise<{ refunded: number }> {
    const request = requests.refundRequest(refund, this.settings.namespace);
    const { refunded = 0 } = await this.unary(this.dispatcher.limits, OPERATIONS.refund, request, options);
    return { refunded };
  }

  /** Forgets a log's usage. */
  async reset(log: api.Log, options?: api.CallOptions): Promise<{ cleared: boolean }> {
    const request = requests.resetRequest(log, this.settings.namespace);
    const { cleared = false } = await this.unary(this.dispatcher.limits, OPERATIONS.reset, request, options);
    return { cleared };
  }

  /** Records a hit, and gives the key's hits in the last five minutes, this one included. */
  hit(hit: api.Hit, options?: api.CallOptions): Promise<api.Count> {
    return new Promise((resolve, reject) => {
      const { dispatcher } = this;
      const request = requests.hitRequest(hit, this.settings.namespace);
      dispatcher.start(dispatcher.hits, request, options, undefined, resolve, reject);
    });
  }

  /** Counts a key's hits, without adding one. */
  async getHits(query: api.HitsQuery, options?: api.CallOptions): Promise<api.CountSeries> {
    const request = requests.getHitsRequest(query, this.settings.namespace);
    const { hits = 0, ...rest } = await this.unary(
      this.dispatcher.hits,
      OPERATIONS.getHits,
      request,
      options,
    );
    return { hits, ...rest };
  }

  /** Forgets a key's hits. */
  async resetHits(key: api.Key, options?: api.CallOptions): Promise<{ cleared: boolean }> {
    const request = requests.keyRequest(key, this.settings.namespace);
    const { cleared = false } = await this.unary(
      this.dispatcher.hits,
      OPERATIONS.resetHits,
      request,
      options,
    );
    return { cleared };
  }

  /** Everything held for one key. Like `topKeys` and `getStatus`, it needs an admin token if there are tokens. */
  async inspect(key: api.Key, options?: api.CallOptions): Promise<InspectResponse> {
    const request = requests.keyRequest(key, this.settings.namespace);
    return this.unary(this.dispatcher.limits, OPERATIONS.inspect, request, options);
  }

  /** The busiest counters and logs. */
  async topKeys(query: api.TopKeysQuery = {}, options?: api.CallOptions): Promise<TopKeysResponse> {
    const request = requests.topKeysRequest(query, this.settings.namespace || undefined);
    return this.unary(this.dispatcher.limits, OPERATIONS.topKeys, request, options);
  }

  /** The version, keys, memory, policies, shards and nodes. */
  getStatus(options?: api.CallOptions): Promise<GetStatusResponse> {
    return this.unary(this.dispatcher.limits, OPERATIONS.getStatus, {}, options);
  }

  /** Whether the node in use takes calls. It rejects if no node can be reached. */
  async health(options?: api.CallOptions): Promise<{ serving: boolean }> {
    const response = await this.unary(this.dispatcher.limits, HEALTH_CHECK, { service: "" }, options);
    return { serving: isServing(response) };
  }

  /** Takes no more calls, lets those already made finish, and disconnects. It never rejects. */
  close(): Promise<void> {
    return this.dispatcher.close();
  }

  private fallbackFor(options: api.CheckOptions | undefined): Fallback<api.Decision> | undefined {
    return options?.onOutage === undefined ? this.settings.fallback : fallbackOf(options.onOutage);
  }

  private unary<In extends object, Out>(
    sender: Sender,
    method: Method<In, Out>,
    request: In,
    options: api.CallOptions | undefined,
  ): Promise<Out> {
    const work = new Unary("key" in request ? [request.key as string] : [], method, request);
    return new Promise((resolve, reject) =>
      this.dispatcher.start(sender, work, options, undefined, resolve, reject),
    );
  }
}
