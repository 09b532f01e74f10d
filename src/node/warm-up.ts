// Node runs new code several times slower until it has compiled it, on threads that take the same cores. A
// process that met real load cold would keep its callers waiting for 100 ms or more. So it first answers
// calls of its own making, on a port and a store that are then thrown away.
import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { pino, type Logger } from "pino";
import {
  RateLimitRequest,
  RateLimitServiceService,
  type RateLimitDescriptor_Entry as Entry,
} from "../../generated/envoy/service/ratelimit/v3/rls.js";
import { AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { encodeFrames } from "../api/codec.js";
import { NO_DEADLINE } from "../api/context.js";
import { OPERATIONS } from "../api/operations.js";
import type { Address } from "../config/address.js";
import { messageOf } from "../core/errors.js";
import { Memory } from "../core/memory.js";
import type { Domain, Level } from "../envoy/rule-tree.js";
import { SystemClock } from "../journal/clock.js";
import { Tally } from "../owner/tally.js";
import { GrpcServer } from "../transport/grpc-server.js";
import { Closers } from "./closers.js";
import { openService, type FrontParts } from "./front.js";
import { loadRules } from "./rules.js";
import { DEFAULT_SETTINGS, type Settings } from "./settings.js";
import { SingleStore } from "./single-store.js";

/** Code that had met only one would be compiled for that one alone. */
const SERVERS = 3;
const CONNECTIONS = 16;
/** Few enough to fit in a connection's first flow-control window. */
const CALLS_PER_CONNECTION = 250;
/** On a slow or busy machine, it settles for less. */
const LONGEST_MS = 10_000;
/** Enough for the shards' tables to grow. */
const KEYS = 4096;
const MEMORY_BYTES = 256 * 1024 * 1024;
const SILENT = pino({ level: "silent" });

type Call = readonly [path: string, body: Buffer];
type LiveConfig = FrontParts["envoyConfig"];

/** It never rejects: a server that could not warm up is only slow at first. */
export async function warmUp(
  settings: Settings,
  envoyConfig: LiveConfig,
  logger: Logger,
  signal?: AbortSignal,
): Promise<void> {
  if (settings.skipWarmUp) return;
  const giveUpAt = performance.now() + LONGEST_MS;
  const isWanted = (): boolean => performance.now() < giveUpAt && !signal?.aborted;
  const [domain] = envoyConfig?.current.domains.values() ?? [];
  const calls = Array.from({ length: CALLS_PER_CONNECTION }, (_, index) => callAt(index, domain));
  let writes: Buffer[] | undefined;
  for (let server = 0; server < SERVERS && isWanted(); server++) {
    const closers = new Closers();
    try {
      const address = await startServer(settings, envoyConfig, closers);
      writes ??= await record(calls, address);
      for (let round = 0; round < CONNECTIONS && isWanted(); round++) {
        await replay(writes, address);
      }
    } catch (error) {
      return logger.warn({ cause: messageOf(error) }, "could not warm up; the first calls will be slow");
    } finally {
      await closers.close();
    }
  }
}

function requestAt(index: number): AllowRequest {
  return AllowRequest.create({ key: `warm-up:${index}`, limit: index % 5 === 0 ? 2 : 100, windowMs: 60_000 });
}

function callAt(index: number, domain: Domain | undefined): Call {
  const single = requestAt(index);
  if (!domain || index % 3 === 0) return [OPERATIONS.allow.single.path, encodeFrames(AllowRequest, [single])];
  const descriptors = [index, index + 1].map((choice) => ({
    entries: entriesIn(domain.level, choice, single.key),
  }));
  const request = RateLimitRequest.create({ domain: domain.name, descriptors });
  return [RateLimitServiceService.shouldRateLimit.path, encodeFrames(RateLimitRequest, [request])];
}

/** A descriptor that leads down the tree of rules. */
function entriesIn(level: Level | undefined, choice: number, anyValue: string): Entry[] {
  if (!level?.byKey.size) return [];
  const [key, { byValue }] = [...level.byKey][choice % level.byKey.size]!;
  const [[value, node] = [""]] = byValue;
  return [{ key, value: value || anyValue }, ...entriesIn(node?.level, choice, anyValue)];
}

/** Makes the calls, and returns what the client wrote. Sending that again and again spares compiling the client too. */
async function record(calls: readonly Call[], address: Address): Promise<Buffer[]> {
  const writes: Buffer[] = [];
  const socket = connect({ ...address, noDelay: true });
  const tap = new PassThrough().on("data", (bytes: Buffer) => writes.push(bytes));
  tap.pipe(socket);
  // @ts-expect-error -- Node takes a pair of its own streams here, which its types leave out.
  const createConnection = (): Duplex => Duplex.from({ readable: socket, writable: tap });
  const session = connectHttp2("http://localhost", { createConnection }).on("error", () => undefined);
  const byCall: Buffer[] = [];
  for (const [index, [path, body]] of calls.entries()) {
    const timeout = index % 2 === 0 && { "grpc-timeout": "10S" };
    const headers = {
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
      ...timeout,
    };
    await once(session.request(headers).end(body).resume(), "close");
    byCall.push(Buffer.concat(writes.splice(0)));
  }
  await nextTurn(); // Node's client is not safe to destroy from inside its own read.
  session.destroy();
  return byCall;
}

async function replay(writes: readonly Buffer[], address: Address): Promise<void> {
  const socket = connect({ ...address, noDelay: true }).resume();
  await once(socket, "connect");
  for (const [index, bytes] of writes.entries()) {
    socket.write(bytes);
    if (index % 16 < 10) await nextTurn(); // The others come in a burst.
  }
  await once(socket.end(), "close");
}

async function startServer(
  { metricsListen }: Settings,
  envoyConfig: LiveConfig,
  closers: Closers,
): Promise<Address> {
  const [settings, logger] = [DEFAULT_SETTINGS, SILENT];
  const owner = new SingleStore(undefined, {
    ...(await loadRules(settings, logger)),
    clock: closers.add(new SystemClock(logger)),
    logger,
    version: "",
    memory: new Memory(MEMORY_BYTES),
    tally: new Tally(),
    setServing: () => undefined,
  });
  await closers.add(owner).open("");
  const requests = Array.from({ length: KEYS }, (_, index) => requestAt(index));
  await owner.run("allow", { requests, allOrNothing: false }, NO_DEADLINE);

  const metrics = metricsListen && (await import("./call-metrics.js")).addFrontMetrics();
  const parts = { owner, settings, logger, metrics, envoyConfig, acceptPeer: undefined };
  const { endpoints, access, observer } = await openService(parts, closers);
  const server = closers.add(new GrpcServer({ methods: endpoints, access, observer, tls: undefined }));
  return server.listen({ host: "127.0.0.1", port: 0 });
}
