import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, describe } from "vitest";
import { connect, type Rpc, type RpcOptions } from "../support/rpc.js";
import { adminTests } from "./admin.js";
import { batchTests } from "./batches.js";
import { caseTests } from "./cases.js";
import { counterTests } from "./counter.js";
import { errorTests } from "./errors.js";
import { limiterTests } from "./limiter.js";
import { overrideTests } from "./overrides.js";
import { requestIdTests } from "./request-ids.js";
import { ruleTests } from "./rules.js";
import { timestampTests } from "./timestamps.js";

export const POLICIES = fileURLToPath(new URL("policies.yaml", import.meta.url));

/** A running Weir that has loaded `POLICIES`: one address, or one for each node. */
export interface Deployment extends RpcOptions {
  addresses: string[];
  stop(): Promise<unknown>;
}

export interface Subject {
  /** A connection, to each node in turn. */
  rpc(): Rpc;
  /** A unary call in the test's namespace, on the key `k` unless it names another. */
  call: Rpc["call"];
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
    const subject: Subject = {
      rpc: () => connections[turn++ % CONNECTIONS]!,
      call: (rpc, request) => subject.rpc().call(rpc, { namespace: subject.namespace, key: "k", ...request }),
      namespace: "",
    };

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
    describe("rules", () => ruleTests(subject));
    describe("request ids", () => requestIdTests(subject));
    describe("overrides", () => overrideTests(subject));
    describe("admin", () => adminTests(subject));
    describe("counter", () => counterTests(subject));
    describe("timestamps", () => timestampTests(subject));
    describe("batches and streams", () => batchTests(subject));
    describe("errors", () => errorTests(subject));
  });
}
