// A front process: it takes connections, and forwards their calls to the owner that started it.
import type { Namespaces } from "../config/namespaces.js";
import { reloadAll } from "../config/reloading.js";
import { messageOf } from "../core/errors.js";
import type { EnvoyConfig } from "../envoy/rule-tree.js";
import { Batcher } from "../owner/batcher.js";
import { RemoteOwner } from "../owner/remote-owner.js";
import type { Pipe } from "../owner/store.js";
import type { Live } from "../transport/access.js";
import { startFront, type Front } from "./front.js";
import { createLogger } from "./logger.js";
import type { MetricValues } from "./metrics.js";
import { PeerRelay } from "./peer-relay.js";
import { tuneRuntime } from "./runtime.js";
import type { Settings } from "./settings.js";
import { warmUp } from "./warm-up.js";
import type { FromWorker, ToWorker } from "./worker-messages.js";

/** A configuration that the owner reads, and sends again when it changes. */
class Relayed<Value> implements Live<Value> {
  private readonly listeners: (() => void)[] = [];

  constructor(public current: Value) {}

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  set(value: Value): void {
    this.current = value;
    for (const listener of this.listeners) listener();
  }
}

function send(message: FromWorker): void {
  process.send!(message, () => undefined); // A closed channel is the `disconnect` below.
}

tuneRuntime();

const owner = new RemoteOwner(send);
const peers = new PeerRelay(send);
let lastStream = 0;
let front: Front | undefined;
let envoyConfig: Relayed<EnvoyConfig> | undefined;
let namespaces: Relayed<Namespaces> | undefined;
let readMetrics = (): Promise<MetricValues> => Promise.resolve([]);

function acceptPeer(outgoing: Pipe): Pipe {
  const stream = ++lastStream;
  send({ type: "peer opened", stream });
  peers.deliverTo(stream, outgoing);
  return peers.pipeFor(stream);
}

async function start(settings: Settings): Promise<void> {
  const monitoring = settings.metricsListen && (await import("./metrics.js"));
  const registry = monitoring?.createRegistry();
  if (registry) readMetrics = () => registry.getMetricsAsJSON();
  try {
    const logger = createLogger(settings.logLevel);
    await warmUp(settings, envoyConfig, logger);
    front = await startFront({
      // In a cluster, batches are joined once they are split by shard, so that none waits for another's owner.
      owner: settings.nats ? owner : new Batcher(owner),
      settings,
      logger,
      metrics: registry && monitoring?.addFrontMetrics(registry),
      envoyConfig,
      namespaces,
      acceptPeer: settings.nats ? acceptPeer : undefined,
    });
    send({ type: "listening" });
  } catch (error) {
    send({ type: "failed", message: messageOf(error) });
  }
}

async function obey(message: Exclude<ToWorker, Buffer>): Promise<void> {
  switch (message.type) {
    case "start":
      envoyConfig = message.envoyConfig && new Relayed(message.envoyConfig);
      namespaces = message.namespaces && new Relayed(message.namespaces);
      return start(message.settings);
    case "envoy config":
      return envoyConfig?.set(message.config);
    case "namespaces":
      return namespaces?.set(message.namespaces);
    case "peer":
      return peers.receive(message);
    case "serving":
      return front?.setServing(message.isServing);
    case "metrics":
      return send({ type: "metrics", values: await readMetrics() });
    case "close":
      await front?.close();
      process.exit();
  }
}

process.on("message", (message: ToWorker) => {
  if (Buffer.isBuffer(message)) owner.receive(message);
  else void obey(message);
});
// However the owner ends, the kernel closes the channel.
process.on("disconnect", () => process.exit(1));
// A terminal or a service manager signals the whole group. The owner decides the order of things.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => undefined);
process.on("SIGHUP", reloadAll);
send({ type: "loaded" });
