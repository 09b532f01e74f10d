import { SPARE_ID, STANDARD, uniform, type Load, type Rule } from "./generator/load.js";
import { checkScore, type Model } from "./generator/model.js";
import { Session, type Extent, type Outcome } from "./generator/session.js";
import { cpuSeconds } from "./harness/proc.js";
import { medianOf } from "./harness/statistics.js";
import { interleave, trial } from "./harness/trial.js";
import { bySize } from "./options.js";
import { available, type Contender, type Server } from "./systems/contender.js";

/** Node compiles a function once it has run often, which takes longest for those that run once a call. */
const WARM_UP_SECONDS = bySize({
  smoke: { native: 0.02, batched: 0.02, single: 0.02 },
  quick: { native: 0.2, batched: 0.6, single: 1.5 },
  full: { native: 0.5, batched: 2, single: 4 },
});
const WARM_UP_KEYS = uniform(20_000);
export const PROBE_ID = SPARE_ID + WARM_UP_KEYS.keys;
/** Past the standard limit. */
const PROBE_CHECKS = 128;

export interface Rate extends Outcome {
  readonly perSecond: number;
  readonly serverMicros: number;
  /** The fractions of a core that each side used. */
  readonly serverBusy: number;
  readonly generatorBusy: number;
}

export type Rates = ReadonlyMap<Contender, readonly Rate[]>;

export interface Warm {
  readonly server: Server;
  readonly session: Session;
}

/** Starts a server and warms it, and the generator, on a few keys that no load uses. */
export async function warmUp(
  contender: Contender,
  rule: Rule,
  started?: Server,
  keys = WARM_UP_KEYS,
): Promise<Warm> {
  const server = started ?? (await contender.start());
  const session = await Session.open(contender.protocol, server.ports, rule);
  const kind = !contender.isNode ? "native" : contender.protocol.items > 1 ? "batched" : "single";
  await session.run((index) => SPARE_ID + keys.idAt(index), { seconds: WARM_UP_SECONDS[kind] });
  return { server, session };
}

/** Runs a load, and throws unless the answers fit the model. */
export async function measure(
  { server, session }: Warm,
  model: Model,
  load: Load,
  extent: Extent,
): Promise<Rate> {
  const serverBefore = cpuSeconds(server.pids);
  const generatorBefore = process.cpuUsage();
  const outcome = await session.run(load.idAt, extent);
  const { user, system } = process.cpuUsage(generatorBefore);
  const serverSeconds = cpuSeconds(server.pids) - serverBefore;
  checkScore(model, load, outcome);
  return {
    ...outcome,
    perSecond: outcome.decisions / outcome.seconds,
    serverMicros: (serverSeconds * 1e6) / outcome.decisions,
    serverBusy: serverSeconds / outcome.seconds,
    generatorBusy: (user + system) / 1e6 / outcome.seconds,
  };
}

/** A load on a new server. Then one key is pushed past its limit, lest a server pass by admitting everything. */
export function measureAfresh(contender: Contender, load: Load, extent: Extent, label = ""): Promise<Rate> {
  return trial(`${contender.name} ${label}`.trim(), async () => {
    const warm = await warmUp(contender, load);
    const rate = await measure(warm, contender.model, load, extent);
    const probe = { ...load, keys: 1, idAt: () => PROBE_ID };
    checkScore(contender.model, probe, await warm.session.run(probe.idAt, { decisions: PROBE_CHECKS }));
    return rate;
  });
}

/** The standard load on each contender that is installed. */
export function compare(contenders: readonly Contender[], extent: Extent, rounds?: number): Promise<Rates> {
  return interleave(available(contenders), (contender) => measureAfresh(contender, STANDARD, extent), rounds);
}

/** The median rate of the fastest of these, or NaN if all were skipped. */
export function rateOf(rates: Rates, ...contenders: Contender[]): number {
  const medians = contenders
    .filter((each) => rates.has(each))
    .map((each) => medianOf(rates.get(each), "perSecond"));
  return medians.length > 0 ? Math.max(...medians) : NaN;
}

export const BATCHED_EXTENT: Extent = bySize({
  smoke: { decisions: 4000 },
  quick: { decisions: 1_000_000, seconds: 1.2 },
  full: { decisions: 1_000_000, seconds: 7 },
});

export const UNARY_EXTENT: Extent = bySize({
  smoke: { decisions: 300 },
  quick: { decisions: 100_000, seconds: 0.7 },
  full: { decisions: 100_000, seconds: 2 },
});
