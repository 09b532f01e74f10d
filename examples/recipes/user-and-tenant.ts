import type { ServerResponse } from "node:http";
import { rateLimitHeaders, type WeirClient } from "weir-grpc/client";

/** Sets the rate limit headers. If the request is refused, it answers 429 and returns false. */
export async function admit(
  weir: WeirClient,
  caller: { userId: string; tenantId: string },
  response: ServerResponse,
): Promise<boolean> {
  const outcome = await weir.allowAll(
    [
      { key: `user:${caller.userId}`, limit: 10, windowMs: 60_000 },
      { key: `tenant:${caller.tenantId}`, limit: 25, windowMs: 60_000 },
    ],
    { onOutage: "allow" },
  );
  if (outcome.error) console.warn("admitted unchecked:", outcome.error.message);
  for (const [name, value] of Object.entries(rateLimitHeaders(outcome))) response.setHeader(name, value);
  if (!outcome.allowed) response.writeHead(429).end("Too many requests\n");
  return outcome.allowed;
}
