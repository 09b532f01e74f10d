import { Client, credentials, Metadata } from "@grpc/grpc-js";
import { once } from "node:events";
import { expect, it, onTestFinished } from "vitest";
import { clientForTest, frontForTest } from "../client/support.js";
import type { Context } from "../../src/api/context.js";
import type { Owner } from "../../src/owner/owner.js";
import { METHODS } from "../support/rpc.js";
import { tempFile } from "../support/temp.js";
import { weirForTest } from "../support/weir-process.js";

/** Sends each call on one pipeline, and returns the reason for which each failed, or null. */
async function reasonsOn(address: string, pipeline: string, token: string, calls: object[]) {
  const client = new Client(address, credentials.createInsecure());
  onTestFinished(() => client.close());
  const { path, requestSerialize, responseDeserialize } = METHODS[pipeline]!;
  const metadata = new Metadata();
  metadata.set("authorization", `Bearer ${token}`);
  const stream = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, metadata);
  const reasons: (string | null)[] = [];
  stream.on("data", ({ id, error }) => (reasons[id] = error?.reason ?? null));
  calls.forEach((call, id) => stream.write({ id, ...call }));
  await once(stream.end(), "end");
  return reasons;
}

const callOf = (name: string, request: object) => {
  const { path, requestSerialize } = METHODS[name]!;
  return { method: path, request: requestSerialize(request) };
};

it("carries only its own role's calls, and a bad call fails alone", async () => {
  const tokens = [
    "--token-file",
    tempFile("callers", "caller\n"),
    "--admin-token-file",
    tempFile("admins", "admin\n"),
  ];
  const { address } = await weirForTest(["--ephemeral", ...tokens]);
  const [hit, status, probe] = [callOf("Hit", { key: "k" }), callOf("GetStatus", {}), {}];
  const NO = "NOT_SUPPORTED";

  expect(await reasonsOn(address, "Probe", "none", [hit, status, probe])).toEqual([NO, NO, null]);
  expect(await reasonsOn(address, "Run", "admin", [hit, status, probe])).toEqual([null, NO, null]);
  expect(await reasonsOn(address, "Pipeline", "admin", [hit, status, probe])).toEqual([NO, null, null]);
  await expect(reasonsOn(address, "Run", "none", [hit])).rejects.toMatchObject({ code: 16 });
  await expect(reasonsOn(address, "Pipeline", "caller", [status])).rejects.toMatchObject({ code: 7 });

  const bad = [{ ...hit, request: Buffer.from([0xff]) }, callOf("Hit", {}), callOf("HitStream", {}), hit];
  expect(await reasonsOn(address, "Run", "caller", bad)).toEqual([
    "MALFORMED_MESSAGE",
    "INVALID_FIELD",
    NO,
    null,
  ]);
});

it("passes a call's timeout on to the key's owner", async () => {
  const run = async (_name: string, _request: object, { deadline }: Context) => ({
    refunded: Math.round(deadline - performance.now()),
  });
  const { address } = await frontForTest({ run } as Owner);
  const refund = { key: "k", windowMs: 1, newest: true } as const;
  const { refunded: msLeft } = await clientForTest(address).refund(refund, { timeoutMs: 20_000 });
  expect(msLeft).toBeGreaterThan(10_000);
  expect(msLeft).toBeLessThanOrEqual(20_000);
});
