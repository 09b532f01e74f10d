import { execFile, spawn, type ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, vi } from "vitest";
import { hasDockerEngine } from "../support/docker.js";
import { freePorts } from "../support/ports.js";
import { makeTempDir } from "../support/temp.js";
import { describeWith } from "../support/tools.js";

const IMAGE = "nats:2.15.4-alpine";
const IN_DOCKER = hasDockerEngine();

/** Tests that need NATS: in containers where a Docker engine answers, else from `nats-server` on PATH. */
export function describeWithNats(name: string, tests: () => void) {
  if (IN_DOCKER) describe(name, tests);
  else describeWith(["nats-server"], name, tests);
}

export interface NatsServer {
  name: string;
  port: number;
  /** As `kill -9`. */
  kill(): Promise<unknown>;
  /** Starts it again, on the same port and with the same storage. */
  start(): Promise<unknown>;
  /** The same, but with an empty store. */
  wipeAndStart(): Promise<unknown>;
}

export interface NatsOptions {
  /** More of the configuration file. */
  config?: string;
  /** Files that the configuration names, by their absolute paths. */
  files?: string[];
  jetStream?: boolean;
  /** More of the `jetstream` block. */
  storage?: string;
}

export type Nats = Awaited<ReturnType<typeof startNats>>;

/** Starts one server, or a cluster of them. The caller stops it. */
export async function startNats(size = 1, options: NatsOptions = {}) {
  const ports = await freePorts(2 * size);
  const { servers, stop } = await (IN_DOCKER ? inContainers : asProcesses)(size, ports, options);
  await Promise.all(servers.map(({ port }) => untilListening(port)));
  return { servers, stop, url: servers.map(({ port }) => `nats://127.0.0.1:${port}`).join() };
}

function configOf(
  name: string,
  host: string,
  ports: number[],
  store: string,
  routes: string[],
  options: NatsOptions,
) {
  const { config = "", jetStream = true } = options;
  // Without no_advertise, a client would find its way round a proxy that a test has cut.
  const cluster = `cluster { name: test, listen: "${host}:${ports[1]}", no_advertise: true, routes: ${JSON.stringify(routes)} }`;
  return [
    `server_name: ${name}`,
    `listen: "${host}:${ports[0]}"`,
    jetStream ? `jetstream { store_dir: ${JSON.stringify(store)}\n${options.storage ?? ""} }` : "",
    routes.length > 1 ? cluster : "",
    config,
  ].join("\n");
}

async function asProcesses(size: number, ports: number[], options: NatsOptions) {
  const directory = makeTempDir();
  const routes = ports.slice(size).map((port) => `nats://127.0.0.1:${port}`);
  const servers = routes.map((_, index): NatsServer => {
    const [name, port] = [`nats-${index}`, ports[index]!];
    const [store, file] = [join(directory.path, name), join(directory.path, `${name}.conf`)];
    writeFileSync(file, configOf(name, "127.0.0.1", [port, ports[size + index]!], store, routes, options));
    let child: ChildProcess;
    let exited: Promise<unknown>;
    const launch = () => {
      child = spawn("nats-server", ["--config", file], { stdio: "ignore" });
      exited = once(child, "exit");
    };
    launch();
    return {
      name,
      port,
      kill: () => (child.kill("SIGKILL"), exited),
      start: () => (launch(), untilListening(port)),
      wipeAndStart() {
        rmSync(store, { recursive: true });
        return this.start();
      },
    };
  });
  return { servers, stop: () => Promise.all(servers.map((server) => server.kill())).then(directory.remove) };
}

async function inContainers(size: number, ports: number[], options: NatsOptions) {
  const { GenericContainer, Network, Wait } = await import("testcontainers");
  const network = await new Network().start();
  const names = Array.from({ length: size }, (_, index) => `nats-${index}`);
  const routes = names.map((name) => `nats://${name}:6222`);
  const configFile = (index: number, store: string) => ({
    content: configOf(names[index]!, "0.0.0.0", [4222, 6222], store, routes, options),
    target: "/test.conf",
  });
  const containers = await Promise.all(
    names.map((name, index) =>
      new GenericContainer(IMAGE)
        .withNetwork(network)
        .withNetworkAliases(name)
        .withExposedPorts({ container: 4222, host: ports[index]! })
        .withCopyFilesToContainer((options.files ?? []).map((path) => ({ source: path, target: path })))
        .withCopyContentToContainer([configFile(index, "/data")])
        .withCommand(["--config", "/test.conf"])
        .withWaitStrategy(Wait.forLogMessage("Server is ready"))
        .start(),
    ),
  );
  const servers = containers.map((container, index): NatsServer => {
    const port = ports[index]!;
    const docker = (command: string) => promisify(execFile)("docker", [command, container.getId()]);
    return {
      name: names[index]!,
      port,
      kill: () => docker("kill"),
      start: () => docker("start").then(() => untilListening(port)),
      // A stopped container's files are out of reach, so it gets a configuration with another directory.
      async wipeAndStart() {
        await container.copyContentToContainer([configFile(index, `/data-${randomUUID()}`)]);
        return this.start();
      },
    };
  });
  const stop = async () => {
    await Promise.all(containers.map((container) => container.stop()));
    await network.stop();
  };
  return { servers, stop };
}

function untilListening(port: number) {
  const greeted = async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "data", { signal: AbortSignal.timeout(5000) }).finally(() => socket.destroy());
  };
  return vi.waitFor(greeted, { timeout: 30_000, interval: 20 });
}
