import { Command } from "commander";
import type {
  ConfigStatus,
  GetStatusResponse,
  NodeStatus,
  ShardStatus,
} from "../../generated/weir/v1/admin.js";
import { formatDuration } from "../core/rule.js";
import { withClient } from "./client-command.js";
import { formatCount, formatName, formatRanges, formatSize, printable } from "./format.js";
import { table, type Column } from "./table.js";

const CONFIGS = [
  ["policies", "policies"],
  ["envoy", "Envoy configurations"],
] as const;

/** A smaller skew may be only the time that NATS took to answer. */
const NOTABLE_SKEW_MS = 1000;

const SKEW: Column<NodeStatus> = {
  title: "SKEW",
  cell: ({ clockSkewMs: ms }) => (ms === undefined ? "-" : `${ms < 0 ? "-" : "+"}${formatSkew(ms)}`),
  isNumeric: true,
};

export function statusCommand(): Command {
  const command = new Command("status").description("show keys, memory, policies, nodes and their shards");
  return withClient(command, "admin", async (client) => {
    const data = await client.getStatus();
    return { data, lines: describeStatus(data) };
  });
}

export function describeStatus(status: GetStatusResponse): string[] {
  const { allowed, refused, hits, replicas } = status;
  const counts = `${formatCount(allowed)} allowed, ${formatCount(refused)} refused, ${formatCount(hits)} hits`;
  const warnings = warningsOf(status);
  return [
    headline(status),
    ...(isScoped(status) ? [] : [`since start-up: ${counts}`]),
    ...(replicas === undefined ? [] : [`replicas of each stream in NATS: ${replicas}`]),
    ...namesOf("policies", status.policies),
    ...namesOf("Envoy domains", status.envoy),
    "",
    ...table(nodeColumns(status), status.nodes),
    ...(warnings.length > 0 ? ["", ...warnings.map((warning) => `warning: ${printable(warning)}`)] : []),
  ];
}

/** A namespace's own token is shown no counts. */
export function isScoped({ shards }: GetStatusResponse): boolean {
  return shards.length > 0 && shards.every(({ keys }) => keys === undefined);
}

export function headline(status: GetStatusResponse): string {
  const { version, keys, memoryBytes = 0, maxMemoryBytes } = status;
  if (isScoped(status)) return `weir ${printable(version)}`;
  const memory = `${formatSize(memoryBytes)} of ${formatSize(maxMemoryBytes)}`;
  return `weir ${printable(version)}: ${formatCount(keys)} ${keys === 1 ? "key" : "keys"} in ${memory}`;
}

function namesOf(kind: string, config: ConfigStatus | undefined): string[] {
  return config ? [`${kind}: ${config.names.map(formatName).join(", ") || "none"}`] : [];
}

function nodeColumns(status: GetStatusResponse): Column<NodeStatus>[] {
  const { nodes, shards } = status;
  const ownedBy = ({ address }: NodeStatus): ShardStatus[] => shards.filter(({ owner }) => owner === address);
  return [
    { title: "NODE", cell: ({ address }) => printable(address) },
    { title: "VERSION", cell: ({ version }) => printable(version) || "-" },
    {
      title: "KEYS",
      cell: (node) =>
        node.error || isScoped(status)
          ? "-"
          : formatCount(ownedBy(node).reduce((sum, { keys = 0 }) => sum + keys, 0)),
      isNumeric: true,
    },
    ...CONFIGS.filter(([field]) => nodes.some((node) => node[field])).map(([field]) => ({
      title: field.toUpperCase(),
      cell: (node: NodeStatus) => printable(node[field]?.digest ?? "-"),
    })),
    ...(nodes.some(({ clockSkewMs }) => clockSkewMs !== undefined) ? [SKEW] : []),
    { title: "SHARDS", cell: (node) => idsOf(ownedBy(node)) || "-" },
  ];
}

function warningsOf({ nodes, shards }: GetStatusResponse): string[] {
  const warnings = nodes.flatMap(({ address, error }) =>
    error ? `${address} did not answer: ${error}` : [],
  );
  for (const { address, isolated, clockSkewMs: ms = 0 } of nodes) {
    if (isolated) warnings.push(`${address} is cut off from other nodes, and gets no shards until that ends`);
    if (Math.abs(ms) >= NOTABLE_SKEW_MS) {
      warnings.push(`the clock of ${address} is ${formatSkew(ms)} ${ms > 0 ? "ahead of" : "behind"} NATS's`);
    }
  }
  const ownerless = idsOf(shards.filter(({ owner }) => !owner));
  const stopped = idsOf(shards.filter(({ owner, serving }) => owner && !serving));
  if (ownerless) warnings.push(`shards with no owner: ${ownerless}`);
  if (stopped) warnings.push(`shards that are not serving: ${stopped}`);

  const answered = nodes.filter(({ error }) => !error);
  for (const [field, plural] of CONFIGS) {
    if (new Set(answered.map((node) => node[field]?.digest)).size > 1) {
      warnings.push(`the nodes' ${plural} differ, so a key's limit depends on which node owns it`);
    }
    for (const { address, [field]: config } of answered) {
      if (config?.error) {
        warnings.push(`${address} keeps its last good ${plural}: ${config.error.replaceAll("\n", "; ")}`);
      }
    }
  }
  return warnings;
}

function formatSkew(ms: number): string {
  const size = Math.abs(ms);
  return formatDuration(size < NOTABLE_SKEW_MS ? size : Math.round(size / 1000) * 1000);
}

function idsOf(shards: readonly ShardStatus[]): string {
  return formatRanges(shards.map(({ id = 0 }) => id));
}
