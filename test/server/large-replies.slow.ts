import { expect, it } from "vitest";
import { times } from "../client/support.js";
import { clockedNode } from "../support/clocked-node.js";
import { tempFile } from "../support/temp.js";

// The caller here is grpc-js, which by default takes no reply of more than 4 MiB.

const NAMES = times(100, (at) => `${at}`.padEnd(128, "n"));

function nodeWith(policies: string[]) {
  const rules = NAMES.map((name, at) => ({ name, limit: 1000 - at, window: "1h" }));
  const file = { policies: Object.fromEntries(policies.map((name) => [name, { rules }])) };
  return clockedNode({ policies: tempFile("policies.yaml", JSON.stringify(file)) });
}

it("charges nothing for a batch whose detail would be too much for one reply", async () => {
  const { rpc } = await nodeWith(["wide"]);
  const rules = times(100, (at) => ({ limit: 1000, window_ms: 60_000 + at }));
  const batch = (length: number, check: object) =>
    rpc.call("AllowBatch", { requests: times(length, () => ({ key: "k", detail: true, ...check })) });
  await expect(batch(101, { rules })).rejects.toMatchObject({ reason: "BATCH_TOO_LARGE" });
  await expect(batch(1001, { policy: "wide" })).rejects.toMatchObject({ reason: "BATCH_TOO_LARGE" });
  expect(await rpc.call("Inspect", { key: "k" })).toMatchObject({ logs: [] });

  expect((await batch(100, { rules })).responses).toHaveLength(100);
  expect((await batch(128, { policy: "wide" })).responses).toHaveLength(128);
  expect((await batch(1001, { policy: "wide", detail: false })).responses).toHaveLength(1001);
});

it("lists all the top keys, and only the deciding rule of those that have no room for more", async () => {
  const { rpc } = await nodeWith(["wide"]);
  await rpc.call("AllowBatch", { requests: times(400, (at) => ({ key: `k${at}`, policy: "wide" })) });
  const { logs } = await rpc.call("TopKeys", { count: 1000 });
  expect(logs).toHaveLength(400);
  expect(logs[99].rules).toHaveLength(100);
  expect(logs[100]).toMatchObject({ rule: NAMES[99], rules: [] });
});

it("inspects a key that has used many policies with many rules", async () => {
  const policies = times(150, (at) => `p${at}`);
  const { rpc } = await nodeWith(policies);
  await rpc.call("AllowBatch", { requests: policies.map((policy) => ({ key: "k", policy })) });
  const { logs } = await rpc.call("Inspect", { key: "k" });
  expect(logs.map(({ rules }: { rules: unknown[] }) => rules.length)).toEqual(
    times(150, (at) => (at < 100 ? 100 : 0)),
  );
});
