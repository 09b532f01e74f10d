import { expect, it } from "vitest";
import { seeded } from "../support/random.js";
import type { Subject } from "./suite.js";

export function batchTests(subject: Subject) {
  const item = (key: string, fields: object = {}) => ({
    namespace: subject.namespace,
    key,
    limit: 2,
    window_ms: 600_000,
    timestamp_ms: 0,
    ...fields,
  });
  const batch = (...requests: object[]) => subject.rpc().call("AllowBatch", { requests });
  const together = (...requests: object[]) =>
    subject.rpc().call("AllowBatch", { requests, all_or_nothing: true });
  const remaining = async (key: string) =>
    (await subject.rpc().call("Allow", item(key, { cost: 0 }))).remaining;
  const keys = Array.from({ length: 40 }, (_, index) => `key ${index}`);

  it("decides a batch in order, and sums it up", async () => {
    expect(await batch(item("a"), item("b"), item("a"), item("a", { timestamp_ms: 5 }))).toMatchObject({
      responses: [{ remaining: 1 }, { remaining: 1 }, { remaining: 0 }, { allowed: false }],
      allowed: false,
      retry_after_ms: 599_995,
    });
    expect(await batch()).toMatchObject({ responses: [], allowed: true });
  });

  it("gives a bad item its own error, which does not look like a refusal", async () => {
    await batch(item("late", { timestamp_ms: 100_000 }));
    const reply = await batch(item(""), item("a"), item("late"), item("a"));
    expect(reply.responses).toMatchObject([
      { error: { code: 3, reason: "INVALID_FIELD" } },
      { allowed: true, remaining: 1 },
      { error: { code: 11, reason: "TIMESTAMP_TOO_OLD", message: expect.stringMatching(/ 0 .*100000/) } },
      { allowed: true, remaining: 0 },
    ]);
    expect([reply.allowed, reply.responses[0].allowed, reply.responses[2].allowed]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });

  it("records all of an all-or-nothing batch", async () => {
    expect(await together(...keys.map((key) => item(key)))).toMatchObject({ allowed: true });
    expect(await Promise.all(keys.map(remaining))).toEqual(keys.map(() => 1));
  });

  it("records none of one that has a refusal", async () => {
    await batch(item("full", { cost: 2 }));
    const reply = await together(...keys.map((key) => item(key)), item("full", { timestamp_ms: 1000 }));
    expect(reply).toMatchObject({ allowed: false, retry_after_ms: 599_000 });
    expect(reply.responses).toMatchObject([
      ...keys.map(() => ({ allowed: false, retry_after_ms: 0, remaining: 2 })),
      { allowed: false, retry_after_ms: 599_000 },
    ]);
    expect(await Promise.all(keys.map(remaining))).toEqual(keys.map(() => 2));
  });

  it("adds up an all-or-nothing batch's costs on one log", async () => {
    expect((await together(item("a"), item("a", { cost: 2 }))).responses).toMatchObject([
      { allowed: false, exceeds_limit: false },
      { allowed: false, exceeds_limit: true, retry_after_ms: 600_000 },
    ]);
    expect((await together(item("a"), item("a"))).responses).toMatchObject([
      { remaining: 1 },
      { remaining: 0 },
    ]);
  });

  it("lets a shadow item neither block an all-or-nothing batch nor be charged by a refused one", async () => {
    const shadow = (key: string, cost: number) => item(key, { shadow: true, cost });
    expect(await together(item("a"), shadow("s", 3))).toMatchObject({
      allowed: true,
      responses: [{}, { shadow_denied: true }],
    });
    expect(await together(item("a", { cost: 2 }), shadow("s", 1))).toMatchObject({ allowed: false });
    expect([await remaining("a"), await remaining("s")]).toEqual([1, 2]);
  });

  it("fails a whole all-or-nothing batch for one bad item", async () => {
    await batch(item("late", { timestamp_ms: 100_000 }));
    const good = keys.map((key) => item(key));
    await expect(together(...good, item(""))).rejects.toMatchObject({
      code: 3,
      details: expect.stringContaining("[40]"),
    });
    await expect(together(...good, item("b", { mode: "MODE_RECORD" }))).rejects.toMatchObject({ code: 3 });
    await expect(together(...good, item("late"))).rejects.toMatchObject({ code: 11 });
    expect(await Promise.all(keys.map(remaining))).toEqual(keys.map(() => 2));
  });

  it("takes 10,000 items and no more", async () => {
    const requests = Array.from({ length: 10_000 }, (_, index) => item(`k${index % 4000}`));
    const { responses } = await subject.rpc().call("AllowBatch", { requests });
    expect(responses.map((r: { allowed: boolean }) => r.allowed)).toEqual(
      requests.map((_, index) => index < 8000),
    );
    await expect(batch(...requests, item("one more"))).rejects.toMatchObject({
      code: 3,
      reason: "BATCH_TOO_LARGE",
    });
  });

  it("keeps each key's order along a stream that does not wait for replies", async () => {
    const messages = Array.from({ length: 600 }, (_, n) => ({
      requests: keys.slice(0, 1 + (n % 7)).map((key) => item(key, { limit: 1000, timestamp_ms: n })),
    }));
    const stream = subject.rpc().stream("AllowStream");
    const replies = await stream.exchange(messages);
    expect(
      replies.map(({ responses }) => [responses.length, responses[0].remaining, responses[0].timestamp_ms]),
    ).toEqual(messages.map(({ requests }, n) => [requests.length, 999 - n, n]));
    expect(await stream.status).toMatchObject({ code: 0 });
  });

  it("shows each all-or-nothing batch to the calls behind it on its stream", async () => {
    // A stream for each address, since one of them may be a node with workers.
    for (const name of ["x", "y", "z"]) {
      const shared = item(name, { limit: 40, timestamp_ms: undefined });
      const messages = Array.from({ length: 60 }, (_, n) => ({
        requests: [shared, item(`${name} ${n}`, { limit: n % 5 === 0 ? 0 : 1 })],
        all_or_nothing: n % 4 !== 0,
      }));
      let left = 40;
      const expected = messages.map((_, n) => (left > 0 && (n % 5 !== 0 || n % 4 === 0) ? --left : left));
      const replies = await subject.rpc().stream("AllowStream").exchange(messages);
      expect(replies.map(({ responses }) => responses[0].remaining)).toEqual(expected);
    }
  });

  it("answers a burst of small messages as it would each on its own", async () => {
    const burst = (side: string) => {
      const random = seeded(1);
      return Array.from({ length: 400 }, (_, n) => ({
        requests: Array.from({ length: random.below(4) }, () =>
          item(random.chance(0.05) ? "" : `${side} ${random.below(6)}`, { window_ms: 10, timestamp_ms: n }),
        ),
      }));
    };
    const oneByOne = [];
    for (const message of burst("batch")) oneByOne.push(await batch(...message.requests));
    expect(new Set(oneByOne.map(({ allowed }) => allowed))).toEqual(new Set([true, false, undefined]));
    expect(await subject.rpc().stream("AllowStream").exchange(burst("stream"))).toEqual(oneByOne);
  });

  it("goes on with a stream after a bad item, a bad batch and a bad message", async () => {
    const replies = await subject
      .rpc()
      .stream("AllowStream")
      .exchange([
        { requests: [item(""), item("a")] },
        { requests: [item("a"), item("")], all_or_nothing: true },
        Buffer.from([0x0a, 0x7f, 0x01]),
        { requests: [item("a")] },
      ]);
    expect(replies).toMatchObject([
      { responses: [{ error: { code: 3 } }, { remaining: 1 }] },
      { responses: [], error: { code: 3, reason: "INVALID_FIELD" } },
      { responses: [], error: { code: 3, reason: "MALFORMED_MESSAGE" } },
      { responses: [{ remaining: 0 }], allowed: true },
    ]);
    expect(replies[1].allowed).toBeUndefined();
  });

  it("counts hits in batches and streams", async () => {
    const hit = (key: string, count = 1) => ({ namespace: subject.namespace, key, count });
    expect(
      await subject.rpc().call("HitBatch", { requests: [hit("a"), hit("b", -1), hit("a", 2)] }),
    ).toMatchObject({
      responses: [{ hits: 1 }, { error: { code: 3 } }, { hits: 3 }],
    });
    const replies = await subject
      .rpc()
      .stream("HitStream")
      .exchange([{ requests: [hit("a"), hit("b")] }, {}, { requests: [hit("a")] }]);
    expect(replies).toMatchObject([
      { responses: [{ hits: 4 }, { hits: 1 }] },
      { responses: [] },
      { responses: [{ hits: 5 }] },
    ]);
  });
}
