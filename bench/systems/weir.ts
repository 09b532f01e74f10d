import { fileURLToPath } from "node:url";
import { AllowBatchRequest, AllowRequest } from "../../generated/weir/v1/rate_limiter.js";
import { firstNumber, grpc, sumOfItems } from "../generator/grpc.js";
import { postJson } from "../generator/http1.js";
import type { Rule } from "../generator/load.js";
import { WINDOW } from "../generator/model.js";
import {
  BY_128,
  BY_1000,
  ONE_BY_ONE,
  UNARY,
  UNPIPELINED,
  type Protocol,
  type Shape,
} from "../generator/protocol.js";
import { blankKey, type Slot } from "../generator/template.js";
import { freePort, HOST, launch, type Program } from "../harness/program.js";
import { tempDirectory, trialName } from "../harness/trial.js";
import { options } from "../options.js";
import type { Contender, Server } from "./contender.js";

export const COMMAND = fileURLToPath(new URL("../../src/cli/main.js", import.meta.url));
const PROFILES = fileURLToPath(new URL("../../profiles", import.meta.url));
const SERVICE = "/weir.v1.RateLimiterService";

export interface WeirServer extends Server {
  readonly program: Program;
}

/** Runs the built `weir serve` with these flags and no others. */
export async function serveWeir(flags: readonly string[]): Promise<WeirServer> {
  const port = await freePort();
  const directory = `${PROFILES}/${trialName().toLowerCase().replace(/\W+/g, "-")}`;
  const profiling = options.profile ? ["--cpu-prof", `--cpu-prof-dir=${directory}`] : [];
  const program = launch(
    [process.execPath, ...profiling, COMMAND, "serve", "--listen", `${HOST}:${port}`, ...flags],
    { stopSignal: options.profile ? "SIGTERM" : "SIGKILL" }, // A profile is written at a clean exit.
  );
  await program.ready(() => program.output().includes('"msg":"serving"'));
  return { ports: [port], pids: [program.pid], program };
}

/** One node, with its journal in a new directory. */
export function startWeir(...flags: string[]): Promise<WeirServer> {
  return serveWeir(["--data-dir", tempDirectory(), ...flags]);
}

type Ask = (rule: Rule) => Partial<AllowRequest>;

const inline: Ask = (rule) => ({ key: blankKey(rule), limit: rule.limit, windowMs: rule.windowMs });

export function allow(shape: Shape, ask = inline, slots?: Slot[]): Protocol {
  return grpc(shape, {
    path: `${SERVICE}/Allow`,
    encode: (rule) => AllowRequest.encode(AllowRequest.fromPartial(ask(rule))).finish(),
    slots,
    score: firstNumber,
  });
}

export function allowJson(ask = inline, slots?: Slot[]): Protocol {
  const score = (reply: unknown): number => Number((reply as { allowed?: boolean }).allowed);
  return postJson(UNPIPELINED, { path: `${SERVICE}/Allow`, body: ask, slots, score });
}

export function allowMany(
  method: "AllowBatch" | "AllowStream",
  shape: Shape,
  ask = inline,
  slots?: Slot[],
  allOrNothing = false,
): Protocol {
  return grpc(shape, {
    path: `${SERVICE}/${method}`,
    isStream: method === "AllowStream",
    encode(rule) {
      const requests = Array.from({ length: shape.items }, () => ask(rule));
      return AllowBatchRequest.encode(AllowBatchRequest.fromPartial({ requests, allOrNothing })).finish();
    },
    slots,
    score: sumOfItems(shape.items, firstNumber),
  });
}

/** Each message is one all-or-nothing batch. */
export function allowTogether(shape: Shape): Protocol {
  return allowMany("AllowStream", shape, inline, undefined, true);
}

export function weir(name: string, protocol: Protocol): Contender {
  return { name, needs: [], start: startWeir, protocol, model: WINDOW, isNode: true };
}

export const WEIR_STREAM = weir("Weir, stream of 128 a message", allowMany("AllowStream", BY_128));
export const WEIR_SINGLES = weir("Weir, stream of 1 a message", allowMany("AllowStream", ONE_BY_ONE));
export const WEIR_BATCH = weir("Weir, batch of 1,000", allowMany("AllowBatch", BY_1000));
export const WEIR_UNARY = weir("Weir, unary", allow(UNARY));

export const WEIR_JSON: Contender = {
  ...weir("Weir, JSON over HTTP", allowJson()),
  async start() {
    const port = await freePort();
    return { ...(await startWeir("--http-listen", `${HOST}:${port}`)), ports: [port] };
  },
};
