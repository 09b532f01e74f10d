import { expect } from "vitest";
import { clientForTest } from "../client/support.js";
import { tempFile } from "../support/temp.js";
import { runWeir, weirForTest } from "../support/weir-process.js";

const POLICIES = `
policies:
  api:
    rules: [{ limit: 1, window: 1h }]
    tiers: { internal: { unlimited: true } }
  plan:
    rules:
      - { name: burst, limit: 5, window: 1h, burst: 10 }
      - { name: monthly, limit: 2, period: month }
`;

/** Runs a command line whose words hold no spaces. */
export const commandWith = (env: Record<string, string>) => (line: string) =>
  runWeir(line.split(" "), { WEIR_TIMEOUT: "30s", ...env });

export async function setUp() {
  const policies = tempFile("policies.yaml", POLICIES);
  const server = await weirForTest(["--ephemeral", "--policies", policies]);
  const { address } = server;
  return {
    server,
    policies,
    address,
    weir: commandWith({ WEIR_ADDRESS: address }),
    client: clientForTest(address),
  };
}

export const said = (stdout: string, code = 0) => ({ code, stdout: `${stdout}\n`, stderr: "" });

export const failed = (cause: string) => ({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
