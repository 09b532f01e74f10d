import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "../support/temp.js";

export const TEAMS = `namespaces:
  red: { token_file: red.txt, admin_token_file: red-admins.txt }
  blue: { token_file: blue.txt, admin_token_file: blue-admins.txt }
`;

const POLICIES = `policies:
  api: { rules: [{ limit: 1000, window: 1h }] }
  login: { rules: [{ limit: 1, window: 1h }] }
`;

/** A namespaces file with its token files. Each token is `secret-` and its file's name, such as `secret-red-admins`. */
export function teamFiles(yaml = TEAMS) {
  const directory = tempDir();
  const write = (name: string, text: string) => {
    writeFileSync(join(directory, name), text);
    return join(directory, name);
  };
  const tokens = (name: string) => write(`${name}.txt`, `secret-${name}\n`);
  for (const team of ["red", "red-admins", "blue", "blue-admins"]) tokens(team);
  const settings = {
    namespaces: write("namespaces.yaml", yaml),
    policies: write("policies.yaml", POLICIES),
    tokenFile: tokens("all"),
    adminTokenFile: tokens("operators"),
  };
  const flags = [
    ...["--namespaces", settings.namespaces, "--policies", settings.policies],
    ...["--token-file", settings.tokenFile, "--admin-token-file", settings.adminTokenFile],
  ];
  return { directory, write, settings, flags };
}

/** Why a call failed, or "ok". */
export function outcomeOf(call: Promise<unknown>): Promise<string> {
  return call.then(
    () => "ok",
    ({ reason }) => reason,
  );
}

/** Each value on a metrics page, by its series as the page spells it. */
export async function scrape(metricsAddress: string | undefined) {
  const page = await (await fetch(`http://${metricsAddress}/metrics`)).text();
  return Object.fromEntries(
    [...page.matchAll(/^(\w.*) (\S+)$/gm)].map(([, series, value]) => [series!, Number(value)]),
  );
}
