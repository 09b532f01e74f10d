// Weir is healthy in each of these tests and the key is at its limit, so failing open would be wrong.
import dns from "node:dns";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import type { WeirClient } from "../../src/client/index.js";
import { describeWith } from "../support/tools.js";
import { envoyForTest, nginxForTest } from "./proxies.js";
import {
  block,
  clientForTest,
  frontForTest,
  relayForTest,
  sharedWeir,
  STUCK_OWNER,
  times,
} from "./support.js";

const weir = sharedWeir();
const BLOCKED = { key: "a-blocked-customer", limit: 0, windowMs: 60_000 };
const REFUSAL = { allowed: false, error: undefined };

/** Keeps 256 checks going until `isDone`, and returns the errors that let any through. */
async function admissions(client: WeirClient, isDone: (checks: number) => boolean) {
  const errors: unknown[] = [];
  let checks = 0;
  const caller = async (index: number) => {
    while (!isDone(checks++)) {
      const { allowed, error } = await client.allow({ ...BLOCKED, key: `customer:${index}` });
      if (allowed) errors.push(error?.message);
    }
  };
  await Promise.all(times(256, caller));
  return errors;
}

describeWith(["nginx"], "behind nginx", () => {
  it("stays under the size at which it cuts a stream off", async () => {
    const nginx = await nginxForTest([weir.address]);
    const client = clientForTest(nginx.address, { onOutage: "allow" });
    expect(await admissions(client, (checks) => checks >= 70_000)).toEqual([]);

    const key = "k".repeat(1024);
    const counts = await Promise.all(times(3000, () => client.hit({ key })));
    expect(counts.map(({ hits }) => hits)).toEqual(times(3000, (index) => index + 1));
    expect(nginx.log()).toBe("");
  });
});

describeWith(["envoy"], "behind Envoy", () => {
  it("stays under the age at which it cuts a stream off", async () => {
    const envoy = await envoyForTest([weir.address], "1.5s");
    const client = clientForTest(envoy.address, { onOutage: "allow" });
    await client.allow(BLOCKED);
    const endAt = performance.now() + 1800;
    expect(await admissions(client, () => performance.now() > endAt)).toEqual([]);
  });
});

it("does not take a stall of its own process for an outage", async () => {
  const client = clientForTest(weir.address, { onOutage: "allow", timeoutMs: 200 });
  for (const stage of ["while connecting", "before sending", "after sending"]) {
    const decision = client.allow(BLOCKED);
    if (stage === "after sending") await new Promise(setImmediate);
    block(250);
    expect(await Promise.all([decision, client.allow(BLOCKED)]), stage).toMatchObject([REFUSAL, REFUSAL]);
  }
});

it("tries each address of a name until one is serving", async () => {
  const port = Number(weir.address.split(":")[1]);
  await frontForTest(STUCK_OWNER, { listen: { host: "127.0.0.2", port }, isServing: false });
  const ips = ["127.0.0.2", "127.0.0.1"].map((address) => ({ address, family: 4 }));
  const lookup = vi.spyOn(dns.promises, "lookup").mockResolvedValue(ips as never);
  onTestFinished(() => lookup.mockRestore());

  const client = clientForTest(`localhost:${port}`, { onOutage: "allow", timeoutMs: 2000 });
  expect(await client.allow(BLOCKED)).toMatchObject(REFUSAL);
});

it("loses no call to a connection that the network forgot while it was idle", async () => {
  const relay = await relayForTest(weir.address);
  const client = clientForTest(relay.address, { onOutage: "allow", timeoutMs: 2000 });
  await client.allow(BLOCKED);
  await sleep(900);
  relay.mute();
  expect(await client.allow(BLOCKED)).toMatchObject(REFUSAL);
});
