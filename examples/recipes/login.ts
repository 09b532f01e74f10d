import { isOutage, type WeirClient } from "weir-grpc/client";

/** Allows 5 wrong passwords for an account, and 20 from an address, in any 15 minutes. */
export async function guardLogin(
  weir: WeirClient,
  attempt: { accountId: string; ip: string },
  isPasswordRight: () => Promise<boolean>,
): Promise<"ok" | "wrong" | "try later"> {
  const checks = [
    { key: `login:account:${attempt.accountId}`, limit: 5, windowMs: 900_000 },
    { key: `login:ip:${attempt.ip}`, limit: 20, windowMs: 900_000 },
  ];
  const { allowed, decisions } = await weir.allowAll(checks, { onOutage: "refuse" });
  if (!allowed) return "try later";
  if (!(await isPasswordRight())) return "wrong";

  try {
    await Promise.all(
      checks.map((check, at) => weir.refund({ ...check, admittedAtMs: decisions[at]!.timestampMs })),
    );
  } catch (error) {
    if (!isOutage(error)) throw error; // At worst, a good login counts as a wrong one.
  }
  return "ok";
}
