import type { WeirClient } from "weir-grpc/client";

// The provider allows 10 a second. The extra 100 ms covers requests that take unequal times to reach it.
const PROVIDER = { key: "provider:geocoder", limit: 10, windowMs: 1100 };

/** Calls the provider when the whole fleet has room. It gives up after a minute. */
export async function inTurn<Result>(weir: WeirClient, callProvider: () => Promise<Result>): Promise<Result> {
  await weir.acquire(PROVIDER, { onOutage: "refuse", signal: AbortSignal.timeout(60_000) });
  return callProvider();
}
