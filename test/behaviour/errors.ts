import { expect, it } from "vitest";
import { METHODS } from "../support/rpc.js";
import type { Subject } from "./suite.js";

const INT64_MAX = "9223372036854775807";
const VALID = { key: "k", limit: 1, window_ms: 600_000 };

export function errorTests(subject: Subject) {
  const call = (rpc: string, request: object) =>
    subject.rpc().call(rpc, { namespace: subject.namespace, ...request });

  it.each<[string, object, RegExp]>([
    ["Allow", { ...VALID, key: "" }, /key is 0 bytes .* 1 to 1024/],
    ["Allow", { ...VALID, key: "é".repeat(513) }, /key is 1026 bytes .* 1024/],
    ["Allow", { ...VALID, namespace: "n".repeat(129) }, /namespace is 129 bytes .* 128/],
    ["Allow", { key: "k", policy: "p".repeat(129) }, /policy is 129 bytes/],
    ["Allow", { key: "k", policy: "p", tier: "t".repeat(129) }, /tier is 129 bytes/],
    ["Allow", { key: "k", window_ms: 1 }, /limit is unset/],
    ["Allow", { key: "k", limit: 1 }, /window_ms is 0/],
    ["Allow", { ...VALID, policy: "p" }, /policy and limit/],
    ["Allow", { key: "k", policy: "p", window_ms: 1 }, /policy and window_ms/],
    ["Allow", { ...VALID, tier: "t" }, /tier is set without/],
    ["Allow", { ...VALID, limit: -1 }, /limit is -1.* 0 to 1000000000000000/],
    ["Allow", { ...VALID, limit: 1e15 + 1 }, /limit is 1000000000000001/],
    ["Allow", { ...VALID, limit: INT64_MAX }, /limit is \d+ or beyond/],
    ["Allow", { ...VALID, cost: "-9223372036854775808" }, /cost is -\d+ or beyond/],
    ["Allow", { ...VALID, timestamp_ms: INT64_MAX }, /timestamp_ms/],
    ["Allow", { ...VALID, window_ms: 366 * 86_400_000 + 1 }, /window_ms is 31622400001.* 31622400000/],
    ["Allow", { ...VALID, mode: 3 }, /mode is 3/],
    ["Refund", { key: "k", window_ms: 1 }, /admitted_at_ms is unset/],
    ["Refund", { key: "k", window_ms: 1, admitted_at_ms: 0, newest: true }, /both set/],
    ["Reset", { key: "k" }, /window_ms is 0/],
    ["Hit", { key: "k", count: -1 }, /count is -1/],
    ["Hit", { key: "k", timestamp_seconds: INT64_MAX }, /timestamp_seconds/],
    ["GetHits", { key: "k", window_seconds: 0 }, /window_seconds is 0/],
    ["ResetHits", {}, /key is 0 bytes/],
    ["Inspect", {}, /key is 0 bytes/],
    ["TopKeys", { count: 1001 }, /count is 1001/],
  ])("%s names what is wrong: case %#", async (rpc, request, message) => {
    await expect(call(rpc, request)).rejects.toMatchObject({
      code: 3,
      reason: "INVALID_FIELD",
      details: expect.stringMatching(message),
    });
  });

  it("says that a policy is unknown, with its name made safe to print", async () => {
    await expect(call("Allow", { key: "k", policy: "no\u001b[2J\u009b" })).rejects.toMatchObject({
      code: 5,
      reason: "POLICY_NOT_FOUND",
      details: expect.stringContaining(String.raw`"no\u001b[2J\u{9b}"`),
    });
  });

  it("refuses a key that is not UTF-8, where replacing the bytes would make keys collide", async () => {
    const bytes = METHODS.Allow!.requestSerialize({ ...VALID, key: "k?" });
    bytes[bytes.indexOf("?")] = 0xff;
    await expect(subject.rpc().call("Allow", bytes)).rejects.toMatchObject({
      code: 3,
      details: "key is not valid UTF-8",
    });
  });

  it("refuses protobuf that is cut off", async () => {
    const bytes = METHODS.Allow!.requestSerialize(VALID);
    for (const length of [1, 2, 4, bytes.length - 1]) {
      await expect(subject.rpc().call("Allow", bytes.subarray(0, length))).rejects.toMatchObject({
        code: 3,
        reason: "MALFORMED_MESSAGE",
      });
    }
  });

  it("refuses a message above 4 MiB, after answering those before it", async () => {
    const huge = { requests: [{ key: "k".repeat(4 * 1024 * 1024) }] };
    const tooLarge = { code: 8, reason: "MESSAGE_TOO_LARGE" };
    await expect(subject.rpc().call("HitBatch", huge)).rejects.toMatchObject(tooLarge);
    const stream = subject.rpc().stream("HitStream");
    const replies = await stream.exchange([{ requests: [{ namespace: subject.namespace, key: "k" }] }, huge]);
    expect(replies).toMatchObject([{ responses: [{ hits: 1 }] }]);
    expect(await stream.status).toMatchObject(tooLarge);
  });
}
