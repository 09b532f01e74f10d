import { expect, it } from "vitest";
import { METHODS } from "../support/rpc.js";
import type { Subject } from "./suite.js";

const WINDOW = { window_ms: 600_000 };
const LIMIT = { ...WINDOW, limit: 100 };
const LEASE = { limit: 3, lease_ms: 600_000 };

export function requestIdTests(subject: Subject) {
  const { call } = subject;
  const used = async (key = "k") => 100 - (await call("Allow", { ...LIMIT, key, cost: 0 })).remaining;

  /** Sends copies over every connection. All must get one answer, and all but one as a replay. */
  async function race(rpc: string, request: object) {
    const replies = await Promise.all(Array.from({ length: 12 }, () => call(rpc, request)));
    const [first, ...others] = replies.sort((a, b) => a.replayed - b.replayed);
    expect(first.replayed).toBe(false);
    expect(others).toEqual(others.map(() => ({ ...first, replayed: true })));
    return first;
  }

  it("applies racing copies of Allow, Refund, Settle and Hit once each", async () => {
    const { timestamp_ms } = await race("Allow", { ...LIMIT, cost: 30, detail: true, request_id: "a" });
    expect(await used()).toBe(30);
    await race("Refund", { ...WINDOW, admitted_at_ms: timestamp_ms, cost: 4, request_id: "r" });
    expect(await used()).toBe(26);
    await race("Settle", { request_id: "a", cost: 20 });
    expect(await used()).toBe(16);
    await race("Hit", { count: 7, request_id: "h" });
    expect(await call("GetHits")).toMatchObject({ hits: 7 });
    const { receipts } = await call("Inspect");
    expect(receipts).toHaveLength(3);
    for (const receipt of [
      { request_id: "a", operation: "Allow", amount: 20, settled: true },
      { request_id: "r", operation: "Refund", amount: 4 },
      { request_id: "h", operation: "Hit", amount: 7 },
    ]) {
      expect(receipts).toContainEqual(expect.objectContaining(receipt));
    }
  });

  it.each([30, 100])("applies racing copies of an all-or-nothing batch of cost %i once", async (cost) => {
    const keys = ["a", "b", "c", "d", "e"];
    const requests = keys.map((key) => ({
      ...LIMIT,
      namespace: subject.namespace,
      key,
      cost,
      request_id: "r",
    }));
    const replies = await Promise.all(
      Array.from({ length: 12 }, () => call("AllowBatch", { requests, all_or_nothing: true })),
    );
    expect(replies).toMatchObject(replies.map(() => ({ allowed: true })));
    expect(await Promise.all(keys.map(used))).toEqual(keys.map(() => cost));
  });

  it("refuses an id for another request on its key, and only there", async () => {
    const request = { ...LIMIT, request_id: "r" };
    await call("Allow", request);
    for (const [rpc, other] of [
      ["Allow", { ...request, cost: 2 }],
      ["Hit", request],
      ["Refund", { ...request, newest: true }],
    ] as const) {
      await expect(call(rpc, other)).rejects.toMatchObject({ reason: "REQUEST_ID_REUSED" });
    }
    for (const elsewhere of [{ key: "other" }, { namespace: `${subject.namespace}2` }]) {
      expect(await call("Allow", { ...request, ...elsewhere, cost: 2 })).toMatchObject({ replayed: false });
    }
    expect(await used()).toBe(1);
  });

  it("decides a refused request afresh", async () => {
    const request = { ...LIMIT, request_id: "r" };
    await call("Allow", { ...LIMIT, cost: 100 });
    expect(await call("Allow", request)).toMatchObject({ allowed: false });
    expect(await call("Settle", request)).toEqual({ settled: false, replayed: false });
    await call("Reset", WINDOW);
    expect(await call("Allow", request)).toMatchObject({ allowed: true, replayed: false });
  });

  it("records a settlement's excess even past the limit, and counts the request once", async () => {
    const request = { rules: [LIMIT, { ...LIMIT, per_request: true }, LEASE], detail: true };
    await call("Allow", { ...request, cost: 60, request_id: "r" });
    await race("Settle", { request_id: "r", cost: 130 });
    const { rules } = await call("Allow", { ...request, mode: "MODE_PEEK" });
    expect(rules).toMatchObject([{ used: 130 }, { used: 1 }, { used: 0 }]);
  });

  it("frees one slot for each request, and renews only a slot that is held", async () => {
    const take = (request_id: string) => call("Allow", { rules: [LEASE], request_id });
    for (const id of ["a", "b", "c"]) expect(await take(id)).toMatchObject({ lease_ms: LEASE.lease_ms });
    expect(await call("Renew", { request_id: "a" })).toEqual({ renewed: true, lease_ms: LEASE.lease_ms });
    await race("Settle", { request_id: "a" });
    for (const request_id of ["a", "unknown"]) {
      expect(await call("Renew", { request_id })).toMatchObject({ renewed: false });
    }
    expect([await take("d"), await take("e")]).toMatchObject([{ allowed: true }, { allowed: false }]);
  });

  it("lets at most its limit run at once, while callers take and settle slots", async () => {
    let running = 0;
    let most = 0;
    const work = async (request_id: string) => {
      while (!(await call("Allow", { rules: [LEASE], request_id })).allowed);
      most = Math.max(most, ++running);
      await call("Renew", { request_id });
      running--;
      await call("Settle", { request_id });
    };
    await Promise.all(Array.from({ length: 12 }, (_, id) => work(`${id}`)));
    expect(most).toBeLessThanOrEqual(LEASE.limit);
    expect(await call("Allow", { rules: [LEASE], mode: "MODE_PEEK" })).toMatchObject({ remaining: 3 });
  });

  it("takes a pipeline's calls on one key in the order sent, behind an all-or-nothing batch too", async () => {
    const on = { namespace: subject.namespace, key: "k" };
    const requests = ["k", "a", "b", "c"].map((key) => ({ ...on, ...LIMIT, key, cost: 9, request_id: "b" }));
    const steps: [string, object, object][] = [
      ["Hit", { count: 5 }, { hits: 5 }],
      ["AllowBatch", { requests, all_or_nothing: true }, { allowed: true }],
      ["Settle", { request_id: "b", cost: 12 }, { settled: true }],
      ["ResetHits", {}, { cleared: true }],
      ["Hit", {}, { hits: 1 }],
      ["GetHits", {}, { hits: 1 }],
      ["Allow", { ...LIMIT, cost: 8, request_id: "a" }, { remaining: 80 }],
      ["Settle", { request_id: "a", cost: 3 }, { settled: true }],
      ["Refund", { ...WINDOW, newest: true, cost: 99 }, { refunded: 15 }],
    ];
    const messages = steps.map(([rpc, request], id) => {
      const { path, requestSerialize } = METHODS[rpc]!;
      return { id, method: path, request: requestSerialize({ ...on, ...request }) };
    });
    const replies = await subject.rpc().stream("Run").exchange(messages);
    const answers = replies
      .sort((a, b) => a.id - b.id)
      .map(({ id, error, response }) => error ?? METHODS[steps[id]![0]]!.responseDeserialize(response));
    expect(answers).toMatchObject(steps.map(([, , expected]) => expected));
  });
}
