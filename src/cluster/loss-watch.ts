import type { NatsConnection } from "@nats-io/transport-node";
import type { Logger } from "pino";

/** A node that has seen the streams vanish answers on this subject, as a witness for `reportNewCluster`. */
const WITNESS_SUBJECT = "weir.streams-lost";
const WITNESS_WAIT_MS = 1000;

/** Tells the operator when NATS has lost the cluster's streams, as it does if it restarts with an empty store. */
export class LossWatch {
  private secret: string | undefined;
  private isMissing = false;
  private isWitness = false;

  constructor(
    private readonly nats: NatsConnection,
    private readonly logger: Logger,
  ) {}

  noteMissingStream(): void {
    if (this.secret === undefined || this.isMissing) return;
    this.isMissing = true;
    this.report(
      "NATS has lost the cluster's streams, and every count with them. Bring NATS back with its old store, " +
        "or start or restart any one node to go on with no counts",
    );
  }

  /** A cluster keeps its secret for life, so another secret means another cluster. */
  noteCluster(secret: string): void {
    if (this.secret !== undefined && this.secret !== secret) {
      this.report(
        "NATS holds a new cluster in place of this node's. Every count is lost; this node is joining it",
      );
    }
    this.secret = secret;
    this.isMissing = false;
  }

  private report(message: string): void {
    this.logger.error(message);
    if (!this.isWitness) {
      this.nats.subscribe(WITNESS_SUBJECT, { callback: (_, request) => void request.respond() });
    }
    this.isWitness = true;
  }
}

/** An empty store looks like a first start. Only a node that was running before can tell them apart. */
export async function reportNewCluster(
  nats: NatsConnection,
  replicas: number,
  logger: Logger,
): Promise<void> {
  logger.warn(
    { replicas },
    "found no streams in NATS and began a new cluster, with no counts. " +
      "If this is not the cluster's first start, NATS has lost its store",
  );
  try {
    await nats.request(WITNESS_SUBJECT, undefined, { timeout: WITNESS_WAIT_MS });
    logger.error("NATS has lost the streams of a running cluster, and every count with them");
  } catch {
    // There is no witness.
  }
}
