import { Command } from "commander";
import { messageOf } from "../core/errors.js";
import { withClient } from "./client-command.js";
import { printable } from "./format.js";

export function healthCommand(): Command {
  const command = new Command("health")
    .description("print whether the server takes calls")
    .addHelpText(
      "after",
      "\nIt exits 0 if SERVING, 1 if NOT_SERVING or UNREACHABLE, and 2 on a usage error.",
    );
  return withClient(command, "anyone", async (client) => {
    try {
      const { serving } = await client.health();
      const status = serving ? "SERVING" : "NOT_SERVING";
      return { data: { status }, lines: [status], isNo: !serving };
    } catch (cause) {
      const data = { status: "UNREACHABLE", error: messageOf(cause) };
      return { data, lines: [`${data.status}: ${printable(data.error)}`], isNo: true };
    }
  });
}
