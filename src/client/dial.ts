import { setTimeout as sleep } from "node:timers/promises";
import * as health from "../../generated/grpc/health/v1/health.js";
import { method } from "../api/operations.js";
import { messageOf, WeirError } from "../core/errors.js";
import { Connection } from "./connection.js";
import { isOutage } from "./failures.js";
import type { Settings } from "./settings.js";

/** Each address has this head start on the next, so that a silent one delays nobody for long. */
const STAGGER_MS = 100;
const DIAL_TIMEOUT_MS = 5000;

export const HEALTH_CHECK = method(
  health.HealthService.check,
  health.HealthCheckRequest,
  health.HealthCheckResponse,
);

export function isServing({ status }: health.HealthCheckResponse): boolean {
  return status === health.HealthCheckResponse_ServingStatus.SERVING;
}

/**
 * Connects to the first node that says it is serving, or failing that to one that answered at all: it can
 * still give its status, and say why it takes no calls. Rejects with NOT_SERVING if none answered.
 */
export async function dial(
  addresses: readonly string[],
  settings: Settings,
  signal: AbortSignal,
): Promise<Connection> {
  const connections = addresses.map((address) => new Connection(address, settings));
  const answered: Connection[] = [];
  let chosen: Connection | undefined;
  const closeOthers = (): void => {
    for (const connection of connections) if (connection !== chosen) connection.close();
  };
  signal.addEventListener("abort", closeOthers);

  const attempts = connections.map(async (connection, index) => {
    if (index > 0) await sleep(index * STAGGER_MS);
    if (await probe(connection)) return connection;
    answered.push(connection);
    throw new Error("not serving");
  });
  try {
    return (chosen = await Promise.any(attempts));
  } catch (error) {
    if ((chosen = answered[0])) return chosen;
    throw new WeirError("NOT_SERVING", (error as AggregateError).errors.map(messageOf).join("; "));
  } finally {
    signal.removeEventListener("abort", closeOthers);
    closeOthers();
  }
}

async function probe(connection: Connection): Promise<boolean> {
  try {
    return isServing(await connection.call(HEALTH_CHECK, { service: "" }, DIAL_TIMEOUT_MS));
  } catch (error) {
    // A proxy may pass on Weir's own services and no others.
    if (error instanceof WeirError && !isOutage(error)) return false;
    throw new Error(messageOf(error).replace("; the call may have been applied", ""), { cause: error });
  }
}
