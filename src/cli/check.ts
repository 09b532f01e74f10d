import { Command } from "commander";
import { ConfigError } from "../config/config-error.js";
import { quote } from "../core/errors.js";

const HEADINGS = { policies: "policies", envoy: "Envoy domains", namespaces: "namespaces" };

interface Checked {
  readonly kind: keyof typeof HEADINGS;
  /** The policies, the Envoy domains or the namespaces. */
  readonly names: string[];
  /** As GetStatus shows it once a server has loaded the same. A namespaces file has none. */
  readonly digest?: string;
  /** Unset if there are none. */
  readonly warnings?: readonly string[];
}

export function checkCommand(): Command {
  return new Command("check")
    .description("validate a policy file, a namespaces file or an Envoy configuration, without a server")
    .argument("<path>", "a policy or namespaces file, or a directory or file of envoyproxy/ratelimit's YAML")
    .option("--json", "print the result as JSON")
    .addHelpText("after", "\nIt exits 0 if the configuration is valid, and 1 if not.")
    .action(check);
}

async function check(path: string, { json }: { json?: boolean }): Promise<void> {
  try {
    const checked = await read(path);
    if (!json) for (const warning of checked.warnings ?? []) console.error(`warning: ${warning}`);
    console.log(json ? JSON.stringify({ valid: true, ...checked }) : summaryOf(checked));
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    if (json) console.log(JSON.stringify({ valid: false, problems: error.problems }));
    else console.error(error.message);
    process.exitCode = 1;
  }
}

async function read(path: string): Promise<Checked> {
  // Loaded here so that the other commands start quickly.
  const [{ YamlFile }, { isDirectory }, { readEnvoyConfig }, { readPolicyFile }] = await Promise.all([
    import("../config/yaml-file.js"),
    import("../envoy/config-paths.js"),
    import("../envoy/config-files.js"),
    import("../policy/policy-file.js"),
  ]);
  const fields = (await isDirectory(path))
    ? undefined
    : Object.keys((await YamlFile.read(path)).documents[0] as object);
  if (
    !fields ||
    (!fields.includes("policies") && (fields.includes("domain") || fields.includes("descriptors")))
  ) {
    const { domains, digest, warnings } = await readEnvoyConfig(path);
    return { kind: "envoy", names: [...domains.keys()], digest, ...(warnings.length > 0 && { warnings }) };
  }
  if (fields.includes("namespaces") && !fields.includes("policies")) {
    const { readNamespacesFile } = await import("../config/namespaces-file.js");
    return { kind: "namespaces", names: (await readNamespacesFile(path)).map(({ name }) => name) };
  }
  const { definitions, digest } = await readPolicyFile(path);
  return { kind: "policies", names: definitions.map(({ name }) => name), digest };
}

function summaryOf({ kind, names, digest }: Checked): string {
  return `valid; ${HEADINGS[kind]}: ${names.map(quote).join(", ") || "none"}${digest ? `; digest ${digest}` : ""}`;
}
