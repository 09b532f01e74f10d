import { GROUPS } from "./groups/index.js";
import { pinGenerator } from "./harness/cores.js";
import { endTrial } from "./harness/trial.js";
import { command, options, SIZE } from "./options.js";
import { describeMachine, memoryWaitNs } from "./report/machine.js";
import { print, publish } from "./report/page.js";
import type { Group, Target } from "./report/report.js";
import { targetTable } from "./report/tables.js";
import { missingPrograms } from "./systems/contender.js";

const NAMES = GROUPS.map(({ name }) => name);

function chooseGroups(): Group[] {
  if (!options.only) return GROUPS.filter(({ isExtra }) => !isExtra);
  return options.only.map(
    (wanted) =>
      GROUPS.find(({ name }) => name === wanted) ??
      command.error(`error: there is no group "${wanted}". The groups are ${NAMES.join(", ")}.`),
  );
}

function secondsSince(startedAt: number): string {
  return `${Math.round((performance.now() - startedAt) / 1000)} s`;
}

async function runGroup(group: Group): Promise<readonly Target[]> {
  const startedAt = performance.now();
  missingPrograms.clear();
  const waitBefore = memoryWaitNs();
  const report = await group.run();
  const host = `A read from memory took ${waitBefore} ns before this, and ${memoryWaitNs()} ns after.`;
  const skipped = [...missingPrograms].map((program) => `Skipped: \`${program}\` is not on PATH.`);
  const blocks = [...report.blocks, ...skipped, host];
  const targets = report.targets.length > 0 ? [targetTable(report.targets)] : [];
  await print(`## ${group.name} (${secondsSince(startedAt)})`, ...blocks, ...targets);
  if (options.write) await publish(group.name, { ...report, blocks }, NAMES);
  return report.targets;
}

/** No server outlives the benchmark, however that ends. */
function abort(cause: unknown): void {
  console.error(cause);
  void endTrial().finally(() => process.exit(1));
}

const groups = chooseGroups();
for (const event of ["SIGINT", "SIGTERM", "uncaughtException"]) process.once(event, abort);
pinGenerator();
await print(`# Benchmark, ${SIZE} size`, describeMachine());

const targets: Target[] = [];
const failed: string[] = [];
for (const group of groups) {
  try {
    targets.push(...(await runGroup(group)));
  } catch (error) {
    failed.push(group.name);
    console.error(`## ${group.name} FAILED\n`, error, "\n");
  }
}
await print(`## Targets (${secondsSince(0)} in all)`, targetTable(targets));
if (SIZE === "smoke") console.log("At this size the answers are checked, but the figures mean nothing.");
if (failed.length > 0) command.error(`error: these groups failed: ${failed.join(", ")}`);
