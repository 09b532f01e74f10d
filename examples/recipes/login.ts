import { ipKey, type WeirClient } from "weir-grpc/client";

const HOUR = 3_600_000;
const FAILURES = { windowMs: HOUR / 4, lockoutMs: [HOUR, 4 * HOUR, 24 * HOUR] };

export async function guardLogin(
  weir: WeirClient,
  attempt: { accountId: string; ip: string },
  isPasswordRight: () => Promise<boolean>,
): Promise<"ok" | "wrong" | "try later"> {
  const checks = [
    { key: `login:account:${attempt.accountId}`, rules: [{ ...FAILURES, limit: 5 }] },
    { key: `login:ip:${ipKey(attempt.ip)}`, rules: [{ ...FAILURES, limit: 20 }] },
  ];
  const { allowed, decisions } = await weir.allowAll(checks, { onOutage: "refuse" });
  if (!allowed) return "try later";
  if (!(await isPasswordRight())) return "wrong";
  const refunds = checks.map((check, at) =>
    weir.refund({ ...check, admittedAtMs: decisions[at]!.timestampMs }),
  );
  await Promise.allSettled(refunds); // At worst, a good login counts as a wrong one.
  return "ok";
}
