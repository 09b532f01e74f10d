import type { Command } from "commander";
import { formatDuration } from "../core/rule.js";
import { keyCommand, parseAmount, requestIdOption, withClient } from "./client-command.js";
import { describeKey, formatName } from "./format.js";

function requestCommand(name: string): Command {
  return keyCommand(name).addOption(
    requestIdOption("the id that `weir allow` was given").makeOptionMandatory(),
  );
}

export function settleCommand(): Command {
  const command = requestCommand("settle")
    .description("end a request: free its slot, and correct its cost")
    .option("--cost <n>", "what it really cost (default: what it was charged)", parseAmount)
    .addHelpText("after", "\nIt exits 0 if settled, 1 if there is no such request, and 2 on any error.");
  return withClient<{ requestId: string; cost?: number }>(
    command,
    "caller",
    async (client, { requestId, cost, namespace }, key) => {
      const data = await client.settle({ key, requestId, cost });
      if (data.settled) return { data, lines: [data.replayed ? "already settled" : "settled"] };
      const line = `not settled: no request ${formatName(requestId)} is held for ${describeKey(key, namespace)}`;
      return { data, lines: [line], isNo: true };
    },
  );
}

export function renewCommand(): Command {
  const command = requestCommand("renew")
    .description("start a request's lease again")
    .addHelpText("after", "\nIt exits 0 if renewed, 1 if the request holds no slot, and 2 on any error.");
  return withClient<{ requestId: string }>(
    command,
    "caller",
    async (client, { requestId, namespace }, key) => {
      const data = await client.renew({ key, requestId });
      const line = data.renewed
        ? `renewed for ${formatDuration(data.leaseMs)}`
        : `not renewed: request ${formatName(requestId)} holds no slot of ${describeKey(key, namespace)}`;
      return { data, lines: [line], isNo: !data.renewed };
    },
  );
}
