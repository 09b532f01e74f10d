import type { GetStatusResponse, ShardStatus } from "../../generated/weir/v1/admin.js";
import type { StoreContext } from "./store.js";

/** The status of one node that holds these shards. */
export function nodeStatus(context: StoreContext, address: string, shards: ShardStatus[]): GetStatusResponse {
  const { version, memory, tally } = context;
  const config = context.configStatus();
  return {
    version,
    keys: shards.reduce((sum, { keys = 0 }) => sum + keys, 0),
    memoryBytes: memory.usedBytes,
    maxMemoryBytes: memory.maxBytes,
    ...config,
    shards,
    nodes: [{ address, version, ...config, error: "" }],
    allowed: tally.total("allowed"),
    refused: tally.total("refused"),
    hits: Math.min(tally.hits, Number.MAX_SAFE_INTEGER),
  };
}
