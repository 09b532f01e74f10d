import type * as admin from "../../generated/weir/v1/admin.js";
import { encode } from "../api/codec.js";
import type { Role } from "../api/context.js";
import { OPERATIONS, PROBE, type Method } from "../api/operations.js";
import type * as api from "./api.js";
import { Whole } from "./call.js";
import { Dispatcher } from "./dispatcher.js";
import { jointFallback, type JointReply } from "./failures.js";
import { wrongType } from "./fields.js";
import * as requests from "./requests.js";
import { withReservation } from "./reservation.js";
import { settingsOf } from "./settings.js";
import { Turns } from "./turns.js";
import { checkJointSize } from "./weights.js";

/**
 * A client for one Weir node, or for any of a cluster's. Calls made at the same time share messages, so
 * make one client and use it everywhere. A call with a `requestId` is retried until its deadline. Any other is
 * never sent again once it may have been applied.
 */
export class WeirClient {
  private readonly namespace: string;
  private readonly dispatcher: Dispatcher;
  private readonly turns: Turns;

  /** An address is `HOST:PORT`. The first call connects. */
  constructor(address: string | readonly string[], options: api.ClientOptions = {}) {
    const settings = settingsOf(address, options);
    this.namespace = settings.namespace;
    this.dispatcher = new Dispatcher(settings);
    this.turns = new Turns(this.dispatcher);
  }

  /** Decides one request, and charges it if it fits. A refusal is a result, not an error. */
  allow(check: api.Check, options?: api.CheckOptions): Promise<api.Decision> {
    return new Promise((resolve, reject) => {
      const { dispatcher } = this;
      const request = requests.allowRequest(check, this.namespace);
      dispatcher.admit(options);
      const fallback = dispatcher.fallbackFor(options);
      dispatcher.senders.caller.start(OPERATIONS.allow, request, options, fallback, resolve, reject);
    });
  }

  /** Charges every check, or none if any is refused. It is retried if every check has a `requestId`. */
  async allowAll(checks: readonly api.Check[], options?: api.CheckOptions): Promise<api.JointDecision> {
    const { dispatcher } = this;
    const items = requests.jointRequests(checks, this.namespace);
    const bytes = encode(OPERATIONS.allow.input, { requests: items, allOrNothing: true });
    checkJointSize(items, bytes.length);
    dispatcher.admit(options);
    const request = new Whole(items, bytes);
    const each = dispatcher.fallbackFor(options);
    const fallback = each && jointFallback(each, items.length);
    const { responses, ...verdict } = await new Promise<JointReply>((resolve, reject) =>
      dispatcher.senders.caller.start(OPERATIONS.allow, request, options, fallback, resolve, reject),
    );
    return { ...verdict, decisions: responses };
  }

  /**
   * Books the check's turn, behind those who came first, and sleeps until then. `timeoutMs` bounds each call to
   * Weir. `signal` bounds the wait, and an abort gives the booking back. It gives a refusal only if the check has
   * a `maxWaitMs` that is too short.
   */
  async acquire(check: api.LiveCheck, options?: api.CheckOptions): Promise<api.Decision> {
    const { dispatcher, turns } = this;
    const request = requests.liveRequest("acquire", check, this.namespace);
    dispatcher.admit(options);
    const isBounded = check.maxWaitMs !== undefined;
    return dispatcher.stayOpenFor(isBounded ? turns.take(request, options) : turns.waitFor(request, options));
  }

  /**
   * Charges the check's cost as an estimate and, if it is allowed, runs `work`. It renews the lease while the
   * work runs, and settles afterwards, even if the work throws.
   */
  async withReservation<Result>(
    check: api.LiveCheck,
    work: (reservation: api.Reservation) => Result | PromiseLike<Result>,
    options?: api.CheckOptions,
  ): Promise<api.Reserved<Result>> {
    const { dispatcher, turns } = this;
    const request = requests.liveRequest("withReservation", check, this.namespace);
    if (typeof work !== "function") throw wrongType("the work", work, "a function");
    dispatcher.admit(options);
    return dispatcher.stayOpenFor(withReservation(dispatcher, turns, request, work, options));
  }

  /** Ends a request that was allowed with an id: frees its slot and corrects its cost. Only the first counts. */
  async settle(
    settlement: api.Settlement,
    options?: api.CallOptions,
  ): Promise<{ settled: boolean; replayed: boolean }> {
    const request = requests.settleRequest(settlement, this.namespace);
    const { settled = false, replayed } = await this.call(OPERATIONS.settle, request, options);
    return { settled, replayed };
  }

  /** Starts a request's lease again, unless it has run out. */
  async renew(
    admission: api.Admission,
    options?: api.CallOptions,
  ): Promise<{ renewed: boolean; leaseMs: number }> {
    const request = requests.renewRequest(admission, this.namespace);
    const { renewed = false, leaseMs } = await this.call(OPERATIONS.renew, request, options);
    return { renewed, leaseMs };
  }

  /** Takes back admitted cost, as far as it still counts, or cancels a booking. */
  async refund(
    refund: api.Refund,
    options?: api.CallOptions,
  ): Promise<{ refunded: number; replayed: boolean }> {
    const request = requests.refundRequest(refund, this.namespace);
    const { refunded = 0, replayed } = await this.call(OPERATIONS.refund, request, options);
    return { refunded, replayed };
  }

  /** Forgets usage and lock-outs, and frees every slot. */
  async reset(log: api.Log, options?: api.CallOptions): Promise<{ cleared: boolean }> {
    const request = requests.resetRequest(log, this.namespace);
    const { cleared = false } = await this.call(OPERATIONS.reset, request, options);
    return { cleared };
  }

  /** Records a hit, and gives the key's hits in the last five minutes, this one included. */
  hit(hit: api.Hit, options?: api.CallOptions): Promise<api.HitCount> {
    return new Promise((resolve, reject) => {
      const request = requests.hitRequest(hit, this.namespace);
      this.dispatcher.admit(options);
      this.dispatcher.senders.caller.start(OPERATIONS.hit, request, options, undefined, resolve, reject);
    });
  }

  /** Counts a key's hits, without adding one. */
  getHits(query: api.HitsQuery, options?: api.CallOptions): Promise<api.CountSeries> {
    return new Promise((resolve, reject) => {
      const request = requests.getHitsRequest(query, this.namespace);
      this.dispatcher.admit(options);
      this.dispatcher.senders.caller.start(OPERATIONS.getHits, request, options, undefined, resolve, reject);
    });
  }

  /** Forgets a key's hits. */
  async resetHits(key: api.Key, options?: api.CallOptions): Promise<{ cleared: boolean }> {
    const request = requests.keyRequest(key, this.namespace);
    const { cleared = false } = await this.call(OPERATIONS.resetHits, request, options);
    return { cleared };
  }

  /** Everything held for one key. It needs an admin token if there are tokens, as do the calls down to `getStatus`. */
  async inspect(key: api.Key, options?: api.CallOptions): Promise<admin.InspectResponse> {
    const request = requests.keyRequest(key, this.namespace);
    return this.call(OPERATIONS.inspect, request, options);
  }

  /** The busiest counters and logs. */
  async topKeys(query: api.TopKeysQuery = {}, options?: api.CallOptions): Promise<admin.TopKeysResponse> {
    const request = requests.topKeysRequest(query, this.namespace || undefined);
    return this.call(OPERATIONS.topKeys, request, options);
  }

  /** Changes one key's limits under a policy, and keeps its usage. It replaces any override that the key had there. */
  async setOverride(
    override: api.NewOverride,
    options?: api.CallOptions,
  ): Promise<{ override: admin.Override }> {
    const request = requests.setOverrideRequest(override, this.namespace);
    const reply = await this.call(OPERATIONS.setOverride, request, options);
    return { override: reply.override! };
  }

  /** Ends an override. */
  async deleteOverride(name: api.OverrideName, options?: api.CallOptions): Promise<{ deleted: boolean }> {
    const request = requests.deleteOverrideRequest(name, this.namespace);
    const { deleted = false } = await this.call(OPERATIONS.deleteOverride, request, options);
    return { deleted };
  }

  /** One page of overrides. `nextPageToken` is empty on the last. */
  async listOverrides(
    query: api.OverridesQuery = {},
    options?: api.CallOptions,
  ): Promise<admin.ListOverridesResponse> {
    const request = requests.listOverridesRequest(query, this.namespace || undefined);
    return this.call(OPERATIONS.listOverrides, request, options);
  }

  /** Forgets all that is held in a namespace, its overrides too. */
  async forgetNamespace(
    what: api.NamespaceToForget,
    options?: api.CallOptions,
  ): Promise<{ forgotten: number }> {
    const request = requests.forgetNamespaceRequest(what);
    const { forgotten = 0 } = await this.call(OPERATIONS.forgetNamespace, request, options);
    return { forgotten };
  }

  /** A step of `weir backup`. The protos describe this call and the next two. */
  readBackup(request: admin.ReadBackupRequest, options?: api.CallOptions): Promise<admin.ReadBackupResponse> {
    return this.call(OPERATIONS.readBackup, request, options);
  }

  /** A step of `weir restore`. */
  restorePage(
    request: admin.RestorePageRequest,
    options?: api.CallOptions,
  ): Promise<admin.RestorePageResponse> {
    return this.call(OPERATIONS.restorePage, request, options);
  }

  /** Marks the beginning or the end of a restore. */
  trackRestore(
    request: admin.TrackRestoreRequest,
    options?: api.CallOptions,
  ): Promise<admin.TrackRestoreResponse> {
    return this.call(OPERATIONS.trackRestore, request, options);
  }

  /** The version, keys, memory, policies, shards and nodes. */
  getStatus(options?: api.CallOptions): Promise<admin.GetStatusResponse> {
    return this.call(OPERATIONS.getStatus, {}, options);
  }

  /** Whether a node that takes calls can be found. It rejects if no node can be reached. */
  async health(options?: api.CallOptions): Promise<{ serving: boolean }> {
    const { serving } = await this.call(PROBE, {}, options);
    return { serving };
  }

  /** Takes no more calls, lets those already made finish, and disconnects. It never rejects. */
  close(): Promise<void> {
    return this.dispatcher.close();
  }

  private async call<In extends object, Out>(
    method: Method<In, Out> & { readonly role: Role },
    request: In,
    options: api.CallOptions | undefined,
  ): Promise<Out> {
    this.dispatcher.admit(options);
    return this.dispatcher.call(method, request, options);
  }
}
