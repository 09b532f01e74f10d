import type { Check, WeirClient } from "weir-grpc/client";

type Customer = { id: string; monthlyCalls: number; subscribedAt: Date };

const planOf = (customer: Customer): Check => ({
  key: `customer:${customer.id}`,
  rules: [
    { name: "burst", limit: 10, windowMs: 1000, burst: 50 },
    { name: "monthly", limit: customer.monthlyCalls, period: "month" },
  ],
  periodAnchorMs: customer.subscribedAt.getTime(),
  detail: true,
});

export function chargeCall(weir: WeirClient, customer: Customer) {
  return weir.allow(planOf(customer), { onOutage: "allow" });
}

export async function usagePage(weir: WeirClient, customer: Customer) {
  const { rules, timestampMs } = await weir.allow({ ...planOf(customer), mode: "peek", cost: 0 });
  return rules.map((rule) => ({
    ...rule,
    resetsAt: new Date(rule.periodEndMs || timestampMs + rule.resetAfterMs),
  }));
}
