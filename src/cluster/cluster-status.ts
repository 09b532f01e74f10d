import { setTimeout as sleep } from "node:timers/promises";
import type { GetStatusResponse, NodeStatus } from "../../generated/weir/v1/admin.js";
import { NO_DEADLINE } from "../api/context.js";
import { messageOf } from "../core/errors.js";
import { ALL_SHARDS } from "../core/shard-of.js";
import type { Peers } from "./peers.js";
import { isolatedAmong, type Roster } from "./roster.js";

const ANSWER_MS = 2000;
const SUMS = ["keys", "memoryBytes", "maxMemoryBytes", "allowed", "refused", "hits"] as const;

/** Adds every other member's status to this node's. One that does not answer is listed with the reason. */
export async function clusterStatus(
  own: GetStatusResponse,
  ownId: string,
  roster: Roster | undefined,
  peers: Peers,
): Promise<GetStatusResponse> {
  const members = roster?.members ?? [];
  const isolated = isolatedAmong(members);
  const answers = new Map([[ownId, own]]);
  const silent = new Map<string, NodeStatus>();
  await Promise.all(
    members.map(async ({ id, address }) => {
      if (id === ownId) return;
      const answer = await ask(peers, id).catch(messageOf);
      if (typeof answer === "string") {
        silent.set(id, { address, version: "", error: answer, isolated: false });
      } else answers.set(id, answer);
    }),
  );

  const parts = [...answers.values()];
  const status = { ...own };
  for (const field of SUMS) {
    status[field] = Math.min(
      parts.reduce((sum, part) => sum + (part[field] ?? 0), 0),
      Number.MAX_SAFE_INTEGER,
    );
  }
  status.nodes = [...[...answers].map(([id, { nodes }]) => [id, nodes[0]!] as const), ...silent]
    .map(([id, node]) => ({ ...node, isolated: isolated.has(id) }))
    .sort((a, b) => a.address.localeCompare(b.address));
  status.shards = ALL_SHARDS.map((id) => {
    const owner = members.find((member) => member.id === roster?.seats[id]?.owner);
    const reported = owner && answers.get(owner.id)?.shards.find((shard) => shard.id === id);
    return reported ?? { id, owner: owner?.address ?? "", serving: false };
  });
  return status;
}

async function ask(peers: Peers, id: string): Promise<GetStatusResponse | string> {
  const owner = peers.ownerOf(id);
  if (!owner) return peers.failureOf(id);
  return Promise.race([
    owner.run("getStatus", {}, NO_DEADLINE),
    sleep(ANSWER_MS, "it did not answer", { ref: false }),
  ]);
}
