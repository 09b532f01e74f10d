import { STANDARD, type Load } from "../generator/load.js";
import { ALL_ADMITTED, checkScore, NONE_ADMITTED } from "../generator/model.js";
import { LONE, type Protocol, type Shape } from "../generator/protocol.js";
import { Session } from "../generator/session.js";
import { trial, waitFor } from "../harness/trial.js";
import { bySize, SIZE } from "../options.js";
import { atMost, type Group } from "../report/report.js";
import { figure, table, whole } from "../report/tables.js";
import { available, type Cluster } from "../systems/contender.js";
import { startGubernatorCluster } from "../systems/gubernator-cluster.js";
import { gubernator } from "../systems/gubernator.js";
import { startWeirCluster } from "../systems/weir-cluster.js";
import { allowMany } from "../systems/weir.js";

const KEYS = bySize({ smoke: 100, quick: 1000, full: 5000 });
/** Gubernator's hash gives keys that differ only in their last digits to one node, so the ids are far apart. */
const ID_STEP = 19_793;
const LOAD: Load = {
  ...STANDARD,
  keys: KEYS,
  idAt: (index) => (index % KEYS) * ID_STEP,
  limit: 10,
  windowMs: 3_600_000,
};
const WHOLE_QUOTA = { decisions: KEYS * LOAD.limit };
/** Enough keys that every node owns some. */
const WATCHED_KEYS = 64;
/** No lease is this short: a quicker recovery means that the dead node owned none of them. */
const LEAST_SECONDS = 0.5;

interface Subject {
  readonly name: string;
  readonly needs: readonly string[];
  readonly start: (size: number) => Promise<Cluster>;
  readonly protocol: (shape: Shape) => Protocol;
}

const WEIR: Subject = {
  name: "Weir, on 3 NATS servers",
  needs: ["nats-server"],
  start: startWeirCluster,
  protocol: (shape) => allowMany("AllowBatch", shape),
};

const GUBERNATOR: Subject = {
  name: "Gubernator, with discovery by etcd",
  needs: ["gubernator", "etcd"],
  start: startGubernatorCluster,
  protocol: (shape) => gubernator("batch", shape).protocol,
};

interface Loss {
  readonly seconds: number;
  readonly overAdmitted: number;
}

async function loseANode({ start, protocol }: Subject): Promise<Loss> {
  const { ports, nodes } = await start(3);
  const survivor = ports.slice(0, 1);
  const lone = await Session.open(protocol(LONE), survivor, LOAD);
  const batches = await Session.open(protocol({ ...LONE, items: 100 }), survivor, LOAD);
  checkScore(ALL_ADMITTED, LOAD, await batches.run(LOAD.idAt, WHOLE_QUOTA));
  checkScore(NONE_ADMITTED, LOAD, await batches.run(LOAD.idAt, { decisions: KEYS }));

  const killedAt = performance.now();
  await nodes.at(-1)!.kill();
  let overAdmitted = 0;
  for (let index = 0; index < WATCHED_KEYS; index++) {
    await waitFor("an answer that is no error", async () => {
      const score = await lone.ask(LOAD.idAt(index));
      overAdmitted += score || 0;
      return !Number.isNaN(score);
    });
  }
  const seconds = (performance.now() - killedAt) / 1000;
  if (seconds < LEAST_SECONDS) throw new Error("losing the node disturbed none of the watched keys");
  const { score } = await batches.run(LOAD.idAt, WHOLE_QUOTA);
  if (Number.isNaN(score)) throw new Error("there were errors after the failover");
  return { seconds, overAdmitted: overAdmitted + score };
}

export const failover: Group = {
  name: "failover",
  isExtra: SIZE === "quick",
  async run() {
    const losses = new Map<Subject, Loss>();
    // Gubernator waits out a lease of 30 s, which is too long for a quick run.
    for (const subject of available(SIZE === "quick" ? [WEIR] : [WEIR, GUBERNATOR])) {
      losses.set(subject, await trial(`${subject.name}, failover`, () => loseANode(subject)));
    }
    const rows = [...losses].map(([{ name }, loss]) => [
      name,
      figure(loss.seconds),
      whole(loss.overAdmitted),
    ]);
    const { seconds = NaN, overAdmitted = NaN } = losses.get(WEIR) ?? {};
    if (overAdmitted > 0) throw new Error(`Weir admitted ${overAdmitted} over the limit after losing a node`);
    return {
      blocks: [
        `${whole(KEYS)} keys each use up a limit of ${LOAD.limit} an hour. One node of three gets \`kill -9\`. ` +
          `Once the others answer for its keys, every key asks ${LOAD.limit} more times. One round. ` +
          "The time is mostly each system's default lease.",
        table(["System", "Seconds until all keys are answered", "Admitted over the limit"], rows),
      ],
      targets: [
        atMost("Failover after `kill -9`", seconds, " s", 5),
        atMost("Admitted over the limit when a node dies", overAdmitted, "", 0),
      ],
    };
  },
};
