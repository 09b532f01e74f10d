import { Command } from "commander";
import { formatAddress, parseAddress } from "../config/address.js";
import { reloadAll } from "../config/reloading.js";
import { parseDuration, parseSize } from "../config/units.js";
import { MAX_WINDOW_MS } from "../core/bounds.js";
import { messageOf } from "../core/errors.js";
import { formatDuration } from "../core/rule.js";
import { tuneRuntime } from "../node/runtime.js";
import {
  DEFAULT_SETTINGS as DEFAULTS,
  LOG_LEVELS,
  MIN_MEMORY_BYTES,
  type Settings,
} from "../node/settings.js";
import { integer, oneOf, setting, toggle, within } from "./option.js";

function parseMemory(text: string): number {
  return within(parseSize(text), MIN_MEMORY_BYTES, Infinity, "It must be at least 1MiB");
}

function wholeSeconds(leastMs: number): (text: string) => number {
  return (text) => {
    const ms = parseDuration(text);
    const complaint = `It must be whole seconds, from ${formatDuration(leastMs)} to 366d`;
    return within(ms % 1000 === 0 ? ms : NaN, leastMs, MAX_WINDOW_MS, complaint);
  };
}

export function serveCommand(): Command {
  const command = new Command("serve").description("run the server").action(serve);
  const groups = {
    "Serving:": [
      setting("--listen <host:port>", "where to take calls", parseAddress).default(
        DEFAULTS.listen,
        formatAddress(DEFAULTS.listen),
      ),
      setting("--http-listen <host:port>", "where to take calls as JSON over HTTP as well", parseAddress),
      setting(
        "--workers <n>",
        "processes that share the port, for many unary calls",
        integer(1, 256),
      ).default(DEFAULTS.workers),
      toggle("--skip-warm-up", "start a second sooner, and answer the first calls more slowly"),
      setting("--policies <file>", "named limits, reloaded when the file changes"),
      setting("--envoy-config <dir>", "serve Envoy's rate limit protocol with these YAML files"),
      toggle("--envoy-shadow-mode", "count what Envoy's rules would refuse, and refuse nothing"),
      setting("--metrics-listen <host:port>", "where to serve /metrics, /livez and /readyz", parseAddress),
      setting("--log-level <level>", "debug, info, warn, error or silent", oneOf(LOG_LEVELS)).default(
        DEFAULTS.logLevel,
        DEFAULTS.logLevel,
      ),
    ],
    "State:": [
      setting("--data-dir <dir>", "where the journal is (default: ~/.local/state/weir)"),
      toggle("--ephemeral", "keep no journal: a restart forgets everything"),
      setting(
        "--fsync <when>",
        "sync the journal each second (the default), or always before a reply",
        oneOf(["second", "always"]),
      ),
      setting("--max-memory <size>", "the cap on keys' memory", parseMemory).default(
        DEFAULTS.maxMemory,
        "half of the host or container",
      ),
      setting(
        "--counter-retention <time>",
        "how far back GetHits can read",
        wholeSeconds(DEFAULTS.counterRetention),
      ).default(DEFAULTS.counterRetention, "5m"),
      setting(
        "--max-lateness <time>",
        "how far a hit's timestamp may lag its key's newest",
        wholeSeconds(DEFAULTS.maxLateness),
      ).default(DEFAULTS.maxLateness, "60s"),
    ],
    "Access:": [
      setting("--token-file <file>", "bearer tokens for callers, one to a line"),
      setting("--admin-token-file <file>", "bearer tokens for AdminService, one to a line"),
      setting("--namespaces <file>", "each team's own tokens and memory cap, reloaded when the file changes"),
      setting("--tls-cert <file>", "the server's PEM certificate chain"),
      setting("--tls-key <file>", "its PEM private key"),
      setting("--tls-client-ca <file>", "require client certificates signed by this PEM authority"),
      toggle("--allow-unauthenticated", "listen beyond loopback with no tokens or client certificates"),
    ],
    "Cluster:": [
      setting("--nats <urls>", "join the cluster on these NATS servers, separated by commas"),
      setting(
        "--advertise <host:port>",
        "where other nodes reach this one (default: --listen)",
        parseAddress,
      ),
      setting(
        "--nats-replicas <n>",
        "copies of the cluster's journal (default: 3, or 1 on a lone NATS server)",
        integer(1, 5),
      ),
      setting("--nats-creds <file>", "a NATS credentials file"),
      setting("--nats-tls-ca <file>", "the PEM authority that signed the NATS servers' certificates"),
      setting("--nats-tls-cert <file>", "a PEM client certificate for NATS"),
      setting("--nats-tls-key <file>", "its PEM private key"),
      setting("--peer-tls-cert <file>", "a PEM client certificate for other nodes (default: --tls-cert)"),
      setting("--peer-tls-key <file>", "its PEM private key"),
    ],
  };
  for (const [heading, options] of Object.entries(groups)) {
    for (const option of options) command.addOption(option.helpGroup(heading));
  }
  return command;
}

async function serve(settings: Settings): Promise<void> {
  tuneRuntime();
  // Loaded here so that the other commands start quickly.
  const [{ createLogger }, { startNode }] = await Promise.all([
    import("../node/logger.js"),
    import("../node/node.js"),
  ]);
  const logger = createLogger(settings.logLevel);
  process.on("SIGHUP", reloadAll);

  const starting = startNode(settings, logger);
  let isStarted = false;
  const stop = async (signal: string): Promise<void> => {
    logger.info({ signal }, "stopping");
    // Nothing has been accepted before then, and the journal survives an exit at any moment.
    if (isStarted) await (await starting).close();
    logger.info("stopped");
    process.exit(0);
  };
  let stopping: Promise<void> | undefined;
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => void (stopping ??= stop(signal)));

  try {
    const { ready } = await starting;
    isStarted = true;
    await ready;
  } catch (error) {
    process.stderr.write(`weir: ${messageOf(error)}\n`);
    process.exit(1);
  }
}
