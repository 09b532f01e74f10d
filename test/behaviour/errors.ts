import { expect, it } from "vitest";
import { METHODS } from "../support/rpc.js";
import type { Subject } from "./suite.js";

const INT64_MAX = "9223372036854775807";
const VALID = { key: "k", limit: 1, window_ms: 600_000 };
const RULE = { limit: 1, window_ms: 1000 };
const LEASE = { limit: 1, lease_ms: 1000 };
const OVERRIDE = { key: "k", policy: "api" };

const under = (...rules: object[]) => ({ key: "k", rules });
const together = (...requests: object[]) => ({ requests, all_or_nothing: true });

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
    ["TopKeys", { window_seconds: 0 }, /window_seconds is 0/],
    ["TopKeys", { prefix: "p".repeat(1025) }, /prefix is 1025 bytes/],
    ["TopKeys", { count: 1000, window_seconds: 401, per_second: true }, /401000 counts/],
    ["Allow", { ...under(RULE), limit: 1 }, /rules and limit/],
    ["Allow", { ...under(RULE), policy: "api" }, /rules and policy/],
    ["Reset", { ...under(RULE), window_ms: 1 }, /rules and window_ms/],
    ["Allow", under(...Array(101).fill(RULE)), /number of rules is 101/],
    ["Allow", under(RULE, { window_ms: 1 }), /rules\[1\]: limit is unset/],
    ["Allow", under({ limit: 1 }), /rules\[0\]: window_ms is missing/],
    ["Allow", under({ ...RULE, period: "PERIOD_DAY" }), /window_ms and period are both set/],
    ["Allow", under({ ...RULE, ...LEASE }), /window_ms and lease_ms are both set/],
    ["Allow", under({ ...LEASE, burst: 1 }), /burst and lease_ms are both set/],
    ["Allow", under({ ...RULE, burst: 0 }), /burst is 0/],
    ["Allow", under({ limit: 1, lease_ms: -1 }), /lease_ms is -1/],
    ["Allow", under({ limit: 1, period: 7 }), /period is 7/],
    ["Allow", under({ ...RULE, timezone: "UTC" }), /timezone is set without a period/],
    ["Allow", under({ limit: 1, period: "PERIOD_DAY", timezone: "Mars/Base" }), /timezone "Mars\/Base"/],
    ["Allow", under({ ...RULE, name: "a\nb" }), /name "a\\nb" has a control character/],
    ["Allow", under({ ...RULE, name: "n".repeat(129) }), /name is 129 bytes/],
    ["Allow", under({ ...RULE, lockout_ms: [0] }), /lockout_ms is 0/],
    ["Allow", under({ ...RULE, lockout_ms: Array(17).fill(1) }), /length of lockout_ms is 17/],
    ["Allow", under(RULE, { ...RULE, limit: 2 }), /share its usage with rules\[0\]/],
    ["Allow", under({ ...RULE, name: "n" }, { ...LEASE, name: "n" }), /two rules are named "n"/],
    ["Allow", under(LEASE, { ...LEASE, name: "n" }), /only one concurrency rule/],
    ["Allow", under(LEASE), /request_id is unset/],
    ["Allow", { ...under(LEASE), request_id: "r", max_wait_ms: 1 }, /a concurrency rule forbids/],
    ["Allow", { ...VALID, max_wait_ms: 3_600_001 }, /max_wait_ms is 3600001/],
    ["Allow", { ...VALID, max_wait_ms: 1, mode: "MODE_RECORD" }, /MODE_RECORD forbids/],
    ["Allow", { ...VALID, period_anchor_ms: -1 }, /period_anchor_ms is -1/],
    ["Allow", { ...VALID, request_id: "r".repeat(129) }, /request_id is 129 bytes/],
    ["AllowBatch", together({ ...VALID, max_wait_ms: 1 }), /requests\[0\]: max_wait_ms .* all_or_nothing/],
    ["AllowBatch", together(...Array(2).fill({ ...VALID, request_id: "r" })), /same key and request_id/],
    ["Hit", { key: "k", request_id: "r".repeat(129) }, /request_id is 129 bytes/],
    ["Settle", { key: "k" }, /request_id is 0 bytes/],
    ["Settle", { key: "k", request_id: "r", cost: -1 }, /cost is -1/],
    ["Renew", { key: "k" }, /request_id is 0 bytes/],
    ["GetHits", { key: "k", step_seconds: 0 }, /step_seconds is 0/],
    ["GetHits", { key: "k", step_seconds: 7 }, /must divide the window of 300 s/],
    ["GetHits", { key: "k", step_seconds: 1, per_second: true }, /per_second and step_seconds/],
    ["SetOverride", OVERRIDE, /exactly one of/],
    ["SetOverride", { ...OVERRIDE, tier: "pro", blocked: true }, /exactly one of/],
    ["SetOverride", { ...OVERRIDE, limits: { calls: -1 } }, /limits\["calls"\] is -1/],
    ["SetOverride", { ...OVERRIDE, blocked: true, ttl_ms: -1 }, /ttl_ms is -1/],
    ["SetOverride", { ...OVERRIDE, blocked: true, reason: "r".repeat(1025) }, /reason is 1025 bytes/],
    ["DeleteOverride", { key: "k" }, /policy is 0 bytes/],
    ["ListOverrides", { page_size: 0 }, /page_size is 0/],
    ["ListOverrides", { page_token: "made up" }, /page_token is not one/],
    ["ForgetNamespace", { namespace: undefined }, /namespace is unset/],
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
