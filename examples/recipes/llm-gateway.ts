import type { Reservation, Rule, WeirClient } from "weir-grpc/client";

const rules: Rule[] = [
  { name: "calls", limit: 60, windowMs: 60_000, perRequest: true },
  { name: "tokens", limit: 90_000, windowMs: 60_000 },
  { name: "at-once", limit: 4, leaseMs: 30_000 },
];

export function complete<Reply extends { tokens: number }>(
  weir: WeirClient,
  customerId: string,
  estimate: number,
  generate: (signal: AbortSignal) => Promise<Reply>,
) {
  const work = async ({ signal, setCost }: Reservation) => {
    const reply = await generate(signal);
    setCost(reply.tokens);
    return reply;
  };
  return weir.withReservation({ key: `llm:${customerId}`, rules, cost: estimate }, work, {
    onOutage: "refuse",
  });
}
