import cluster, { type Worker } from "node:cluster";
import { once } from "node:events";
import { createServer } from "node:net";
import { fileURLToPath } from "node:url";
import { AggregatorRegistry, type Registry } from "prom-client";
import type { Address } from "../config/address.js";
import { answerCalls } from "../owner/remote-owner.js";
import { listen } from "../transport/listen.js";
import type { Front } from "./front.js";
import type { MetricValues } from "./metrics.js";
import type { OwnerParts } from "./node.js";
import { PeerRelay } from "./peer-relay.js";
import type { FromWorker, ToWorker } from "./worker-messages.js";

const RESPAWN_MS = 200;
const METRICS_WAIT_MS = 2000;

interface Running {
  metrics: MetricValues;
  onMetrics: (() => void)[];
  readonly exited: Promise<unknown>;
}

function send(worker: Worker, message: ToWorker): void {
  worker.send(message, () => undefined); // A closed channel is followed by an `exit`.
}

/** Turns port 0 into a free port. If workers chose it, it would be lost with the last of them. */
async function withFixedPort(address: Address, flag: string): Promise<Address> {
  if (address.port !== 0) return address;
  const server = createServer((socket) => socket.destroy());
  const bound = await listen(server, address, flag);
  await once(server.close(), "close");
  return bound;
}

/** Front processes that share the port. They hold no state, so one that dies is simply replaced. */
export class Workers implements Front {
  readonly address: Address;
  readonly httpAddress: Address | undefined;
  private readonly running = new Map<Worker, Running>();
  /** What dead workers had counted, so that no sum goes down. */
  private retired: MetricValues = [];
  private isServing = false;
  private isStarted = false;

  private constructor(private readonly parts: OwnerParts) {
    const { settings, envoyConfig, namespaces } = parts;
    this.address = settings.listen;
    this.httpAddress = settings.httpListen;
    envoyConfig?.onChange(() => this.broadcast({ type: "envoy config", config: envoyConfig.current }));
    namespaces?.onChange(() => this.broadcast({ type: "namespaces", namespaces: namespaces.current }));
  }

  static async start(parts: OwnerParts): Promise<Workers> {
    const { settings } = parts;
    const exec = fileURLToPath(new URL("worker-main.js", import.meta.url));
    cluster.setupPrimary({ exec, args: [], serialization: "advanced" });
    const address = await withFixedPort(settings.listen, "--listen");
    const httpListen = settings.httpListen && (await withFixedPort(settings.httpListen, "--http-listen"));
    const workers = new Workers({ ...parts, settings: { ...settings, listen: address, httpListen } });
    try {
      await Promise.all(Array.from({ length: settings.workers }, () => workers.spawn()));
    } catch (error) {
      await workers.close();
      throw error;
    }
    workers.isStarted = true;
    process.on("SIGHUP", workers.hangUp);
    return workers;
  }

  setServing(isServing: boolean): void {
    this.isServing = isServing;
    this.broadcast({ type: "serving", isServing });
  }

  /** The owner's metrics and every worker's. One that is slow to answer shows what it said last. */
  async gatherMetrics(own: Registry): Promise<Registry> {
    const answered = [...this.running].map(([worker, { onMetrics }]) => {
      send(worker, { type: "metrics" });
      return new Promise<void>((resolve) => {
        onMetrics.push(resolve);
        setTimeout(resolve, METRICS_WAIT_MS).unref();
      });
    });
    await Promise.all(answered);
    const owners = await own.getMetricsAsJSON();
    const workers = [...this.running.values()].map(({ metrics }) => metrics);
    return AggregatorRegistry.aggregate([owners, this.retired, ...workers]);
  }

  async close(): Promise<void> {
    process.off("SIGHUP", this.hangUp);
    for (const worker of this.running.keys()) {
      if (this.isStarted) send(worker, { type: "close" });
      else worker.process.kill("SIGKILL");
    }
    this.isStarted = false;
    const timer = setTimeout(() => this.running.forEach((_, worker) => worker.process.kill("SIGKILL")), 5000);
    await Promise.all([...this.running.values()].map(({ exited }) => exited));
    clearTimeout(timer);
  }

  private broadcast(message: ToWorker): void {
    for (const worker of this.running.keys()) send(worker, message);
  }

  private readonly hangUp = (): void => {
    for (const worker of this.running.keys()) worker.process.kill("SIGHUP");
  };

  /** Resolves once the worker listens. */
  private spawn(): Promise<void> {
    const { owner, settings, logger, envoyConfig, namespaces } = this.parts;
    const worker = cluster.fork();
    const exited = new Promise((resolve) => worker.once("exit", resolve));
    const state: Running = { metrics: [], onMetrics: [], exited };
    this.running.set(worker, state);
    const answer = answerCalls(owner, (answers) => send(worker, answers));
    const peers = new PeerRelay((message) => send(worker, message));
    worker.on("error", (error) => logger.warn({ err: error }, "lost touch with a worker"));
    return new Promise((resolve, reject) => {
      worker.on("message", (message: FromWorker) => {
        if (Buffer.isBuffer(message)) return answer(message);
        switch (message.type) {
          case "peer opened":
            return peers.deliverTo(message.stream, owner.acceptPeer!(peers.pipeFor(message.stream)));
          case "peer":
            return peers.receive(message);
          case "loaded":
            return send(worker, {
              type: "start",
              settings,
              envoyConfig: envoyConfig?.current,
              namespaces: namespaces?.current,
            });
          case "listening":
            send(worker, { type: "serving", isServing: this.isServing });
            return resolve();
          case "failed":
            worker.process.kill("SIGKILL");
            return reject(new Error(message.message));
          case "metrics":
            state.metrics = message.values;
            for (const notify of state.onMetrics.splice(0)) notify();
        }
      });
      worker.once("exit", (code: number | null, signal: string | null) => {
        reject(new Error(`a worker ended with ${signal ?? String(code)} as it started`));
        void this.retire(worker, state);
      });
    });
  }

  private async retire(worker: Worker, { metrics }: Running): Promise<void> {
    this.running.delete(worker);
    if (!this.isStarted) return;
    const { logger } = this.parts;
    logger.warn({ workerPid: worker.process.pid }, "a worker died; starting another");
    setTimeout(() => {
      if (this.isStarted) {
        this.spawn().catch((err: unknown) => logger.error({ err }, "could not start a worker"));
      }
    }, RESPAWN_MS);
    const totals = metrics.filter(({ type }) => String(type) !== "gauge");
    this.retired = await AggregatorRegistry.aggregate([this.retired, totals]).getMetricsAsJSON();
  }
}
