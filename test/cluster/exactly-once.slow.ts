import { status } from "@grpc/grpc-js";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, vi } from "vitest";
import { GetHitsBatchRequest, HitBatchRequest } from "../../generated/weir/v1/hit_counter.js";
import { AllowBatchRequest, RefundRequest, SettleRequest } from "../../generated/weir/v1/rate_limiter.js";
import { POLICIES } from "../behaviour/suite.js";
import { freePorts } from "../support/ports.js";
import { seeded } from "../support/random.js";
import { connectForTest, type Rpc } from "../support/rpc.js";
import { tempDir } from "../support/temp.js";
import { weirForTest } from "../support/weir-process.js";
import { describeWithNats } from "./nats.js";
import { natsForTest, nodeForTest, untilBalanced } from "./nodes.js";
import { RetryingCallers, type Transport } from "./retrying-callers.js";
import { retryingRun } from "./simulation/retrying-run.js";

const SEEDS = Array.from({ length: Number(process.env.SIMULATION_SEEDS ?? 8) }, (_, index) => 4 + index);
const PATIENTLY = { timeout: 60_000, interval: 20 };
const RECONNECTING = {
  channel: { "grpc.initial_reconnect_backoff_ms": 50, "grpc.max_reconnect_backoff_ms": 200 },
};
const RPCS = {
  allow: ["AllowBatch", AllowBatchRequest],
  settle: ["Settle", SettleRequest],
  refund: ["Refund", RefundRequest],
  hit: ["HitBatch", HitBatchRequest],
  getHits: ["GetHitsBatch", GetHitsBatchRequest],
} as const;

function startCallers(rpcs: Rpc[]) {
  const random = seeded(1);
  const send: Transport["send"] = (name, request) => {
    const [method, codec] = RPCS[name];
    return random
      .pick(rpcs)
      .call(method, Buffer.from(codec.encode(request as never).finish()), { deadline: Date.now() + 2000 })
      .catch((error: Error & { code: status; reason?: string }) => {
        if (error.reason && error.code !== status.DEADLINE_EXCEEDED) throw error;
      });
  };
  const callers = new RetryingCallers({ send, sleep, periodAnchorMs: Date.now() - 86_400_000 }, random);
  callers.start(48, 2);
  return callers;
}

function untilMoreJobs({ outcomes }: RetryingCallers) {
  const wanted = outcomes.jobs + 60;
  return vi.waitUntil(() => outcomes.jobs >= wanted, PATIENTLY);
}

/** Sets overrides all over the shards, and deletes one. Returns what checks that they still stand. */
async function setOverrides(rpc: Rpc) {
  const on = Array.from({ length: 40 }, (_, index) => ({ key: `customer ${index}`, policy: "api" }));
  const terms = (index: number) => ({ limits: { calls: 3 + (index % 5) }, ttl_ms: (index % 2) * 3_600_000 });
  await Promise.all(
    on.map((each, index) => rpc.call("SetOverride", { ...each, ...terms(index), reason: "why" })),
  );
  await rpc.call("DeleteOverride", on[0]);
  const { overrides } = await rpc.call("ListOverrides");
  expect(overrides).toHaveLength(on.length - 1);
  return async (other: Rpc) => {
    const near = (ms: number) => expect.closeTo(ms, -3);
    expect((await other.call("ListOverrides")).overrides).toMatchObject(
      overrides.map(({ key, limits, reason, expires_at_ms }: Record<string, never>) => ({
        key,
        limits,
        reason,
        expires_at_ms: near(expires_at_ms!),
      })),
    );
    const { responses } = await other.call("AllowBatch", {
      requests: on.map((each) => ({ ...each, cost: 0 })),
    });
    expect(responses).toMatchObject(
      on.map((_, index) => ({ limit: index === 0 ? 2 : terms(index).limits.calls })),
    );
  };
}

it.each(SEEDS)("applies each retried request once through simulated faults (seed %i)", async (seed) => {
  expect((await retryingRun(seed)).violations.slice(0, 3)).toEqual([]);
});

it("applies each retried request once, and keeps overrides, when one node is killed again and again", async () => {
  const address = `127.0.0.1:${(await freePorts(1))[0]}`;
  const args = ["--listen", address, "--data-dir", tempDir(), "--policies", POLICIES, "--fsync", "always"];
  let weir = await weirForTest(args);
  const rpc = connectForTest(address, RECONNECTING);
  const checkOverrides = await setOverrides(rpc);
  const callers = startCallers([rpc]);
  // Only a kill between a commit and its answer leads to a replay, so it goes on until one has.
  for (let kills = 0; kills < 3 || (callers.outcomes.replays === 0 && kills < 40); kills++) {
    await untilMoreJobs(callers);
    await weir.stop("SIGKILL");
    weir = await weirForTest(args);
  }
  await callers.stop();
  expect(callers.violations).toEqual([]);
  expect(callers.outcomes.replays).toBeGreaterThan(0);
  await checkOverrides(rpc);
});

describeWithNats("a cluster", () => {
  it("applies each retried request once, and keeps overrides, as its nodes are killed", async () => {
    const nats = await natsForTest();
    const nodes = await Promise.all([0, 1, 2].map(() => nodeForTest(nats.url, "--policies", POLICIES)));
    await untilBalanced(nodes);
    const rpcs = nodes.map(({ address }) => connectForTest(address));
    const checkOverrides = await setOverrides(rpcs[0]!);
    const callers = startCallers([...rpcs]);
    while (nodes.length > 1) {
      await untilMoreJobs(callers);
      await nodes.pop()!.stop("SIGKILL");
      await untilBalanced(nodes);
      await checkOverrides(rpcs[0]!);
    }
    await callers.stop();
    expect(callers.violations).toEqual([]);
    expect(callers.outcomes.replays).toBeGreaterThan(0);
  });
});
