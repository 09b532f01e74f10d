import { isOutage, type WeirClient } from "weir-grpc/client";

/** Runs `generate` if the estimate fits the customer's hourly budget, then charges what it really used. */
export async function withinBudget<Result extends { tokens: number }>(
  weir: WeirClient,
  customerId: string,
  estimate: number,
  generate: () => Promise<Result>,
): Promise<Result | undefined> {
  const budget = { key: `tokens:${customerId}`, limit: 100_000, windowMs: 3_600_000 };
  const reserved = await weir.allow({ ...budget, cost: estimate }, { onOutage: "refuse" });
  if (!reserved.allowed) return undefined;

  const result = await generate(); // If this throws, its usage is unknown and the estimate stands.
  const unused = estimate - result.tokens;
  try {
    if (unused > 0) await weir.refund({ ...budget, cost: unused, admittedAtMs: reserved.timestampMs });
    if (unused < 0) await weir.allow({ ...budget, cost: -unused, mode: "record" });
  } catch (error) {
    if (!isOutage(error)) throw error; // An outage is no reason to throw away finished work.
  }
  return result;
}
