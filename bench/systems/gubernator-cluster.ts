import { unpin } from "../harness/cores.js";
import { freePorts, getJson, HOST, launch } from "../harness/program.js";
import { tempDirectory, waitFor } from "../harness/trial.js";
import type { Cluster } from "./contender.js";
import { serveGubernator, type GubernatorServer } from "./gubernator.js";

/** They find each other through etcd, since gossip names a node after its host and these share one. */
export async function startGubernatorCluster(size: number): Promise<Cluster> {
  unpin();
  const discovery = { GUBER_PEER_DISCOVERY_TYPE: "etcd", GUBER_ETCD_ENDPOINTS: await startEtcd() };
  const nodes: GubernatorServer[] = [];
  while (nodes.length < size) nodes.push(await serveGubernator(discovery));
  for (const node of nodes) await waitFor("every peer", async () => (await node.countPeers()) === size);
  return {
    ports: nodes.flatMap(({ ports }) => ports),
    pids: nodes.flatMap(({ pids }) => pids),
    nodes: nodes.map(({ program }) => program),
  };
}

async function startEtcd(): Promise<string> {
  const [port, peerPort] = (await freePorts(2)) as [number, number];
  const [url, peerUrl] = [`http://${HOST}:${port}`, `http://${HOST}:${peerPort}`];
  const program = launch([
    ...["etcd", "--data-dir", tempDirectory(), "--initial-cluster", `default=${peerUrl}`],
    ...["--listen-client-urls", url, "--advertise-client-urls", url],
    ...["--listen-peer-urls", peerUrl, "--initial-advertise-peer-urls", peerUrl],
  ]);
  await program.ready(async () => (await getJson(port, "/health")).health === "true");
  return `${HOST}:${port}`;
}
