import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, beforeEach, describe } from "vitest";
import { connect, type Rpc, type RpcOptions } from "../support/rpc.js";
import { batchTests } from "./batches.js";
import { caseTests } from "./cases.js";
import { counterTests } from "./counter.js";
import { errorTests } from "./errors.js";
import { limiterTests } from "./limiter.js";
import { timestampTests } from "./timestamps.js";

/** A running Weir: one address, or one for each node. */
export interface Deployment extends RpcOptions {
  addresses: string[];
  stop(): Promise<unknown>;
}

export interface Subject {
  /** A connection, to each node in turn. */
  rpc(): Rpc;
  /** A namespace that no other test uses. */
  namespace: string;
}

const CONNECTIONS = 6;

/** What every way of running Weir must do. */
export function behaviourSuite(name: string, start: () => Promise<Deployment>) {
  describe(name, () => {
    let deployment: Deployment;
    let connections: Rpc[] = [];
    let turn = 0;
    const subject: Subject = { rpc: () => connections[turn++ % CONNECTIONS]!, namespace: "" };

    beforeAll(async () => {
      deployment = await start();
      const { addresses } = deployment;
      connections = Array.from({ length: CONNECTIONS }, (_, i) =>
        connect(addresses[i % addresses.length]!, deployment),
      );
    }, 600_000);
    afterAll(async () => {
      for (const connection of connections) connection.close();
      await deployment?.stop();
    });
    beforeEach(() => void (subject.namespace = randomUUID()));

    describe("worked cases", () => caseTests(subject));
    describe("limiter", () => limiterTests(subject));
    describe("counter", () => counterTests(subject));
    describe("timestamps", () => timestampTests(subject));
    describe("batches and streams", () => batchTests(subject));
    describe("errors", () => errorTests(subject));
  });
}
