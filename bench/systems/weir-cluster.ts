import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { GetStatusResponse } from "../../generated/weir/v1/admin.js";
import { unpin } from "../harness/cores.js";
import { freePorts, getJson, HOST, launch, type Program } from "../harness/program.js";
import { tempDirectory, waitFor } from "../harness/trial.js";
import type { Cluster } from "./contender.js";
import { statusReader } from "./weir-status.js";
import { serveWeir, type WeirServer } from "./weir.js";

/** As many NATS servers as nodes, unless `natsSize` says otherwise. One of each shares the server's core; more share both cores. */
export async function startWeirCluster(
  size: number,
  jetstream: object = {},
  natsSize = size,
  flags: readonly string[] = [],
): Promise<Cluster> {
  if (size > 1) unpin();
  const nats = await startNats(natsSize, jetstream);
  const nodes: WeirServer[] = [];
  while (nodes.length < size) nodes.push(await serveWeir(["--nats", nats.urls.join(), ...flags]));
  const isSettled = await statusReader(nodes[0]!, (status) => Number(areShardsSpread(status, size)));
  await waitFor("the shards to spread", isSettled);
  return {
    ports: nodes.flatMap(({ ports }) => ports),
    pids: [...nodes.flatMap(({ pids }) => pids), ...nats.programs.map(({ pid }) => pid)],
    nodes: nodes.map(({ program }) => program),
  };
}

function areShardsSpread({ shards }: GetStatusResponse, size: number): boolean {
  const owners = [...new Set(shards.map(({ owner }) => owner))];
  const counts = owners.map((address) => shards.filter(({ owner }) => owner === address).length);
  const isEven = owners.length === size && Math.max(...counts) - Math.min(...counts) <= 1;
  return isEven && shards.every(({ serving }) => serving);
}

async function startNats(size: number, jetstream: object): Promise<{ urls: string[]; programs: Program[] }> {
  const ports = await freePorts(3 * size);
  const [clientPorts, routePorts, httpPorts] = [ports.splice(0, size), ports.splice(0, size), ports];
  const urlOf = (port: number): string => `nats://${HOST}:${port}`;
  const programs = clientPorts.map((port, index) => {
    const directory = tempDirectory();
    const cluster = { name: "bench", listen: `${HOST}:${routePorts[index]!}`, routes: routePorts.map(urlOf) };
    const config = {
      server_name: `nats-${index}`,
      listen: `${HOST}:${port}`,
      http: `${HOST}:${httpPorts[index]!}`,
      jetstream: { store_dir: directory, ...jetstream },
      cluster: size > 1 ? cluster : undefined,
    };
    writeFileSync(join(directory, "nats.conf"), JSON.stringify(config, null, 2));
    return launch(["nats-server", "--config", join(directory, "nats.conf")]);
  });
  for (const [index, program] of programs.entries()) {
    await program.ready(async () => (await getJson(httpPorts[index]!, "/healthz")).status === "ok");
  }
  return { urls: clientPorts.map(urlOf), programs };
}
