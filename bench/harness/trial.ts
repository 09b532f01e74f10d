import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ROUNDS } from "../options.js";

const WAIT_MS = 60_000;

/** Trials run one at a time, so that each has the machine to itself. */
let current = { name: "", undos: [] as (() => unknown)[] };

/** Runs one measurement, and then takes down all that it set up. */
export async function trial<Result>(name: string, measure: () => Promise<Result>): Promise<Result> {
  if (process.stderr.isTTY) process.stderr.write(`${name}\x1b[K\r`);
  current = { name, undos: [] };
  try {
    return await measure();
  } catch (cause) {
    throw new Error(`${name} failed`, { cause });
  } finally {
    await endTrial();
  }
}

export function trialName(): string {
  return current.name;
}

export function afterTrial(undo: () => unknown): void {
  current.undos.push(undo);
}

export async function endTrial(): Promise<void> {
  for (let undo; (undo = current.undos.pop());) await undo();
}

export function tempDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), "weir-bench-"));
  afterTrial(() => rmSync(directory, { recursive: true, force: true, maxRetries: 3 }));
  return directory;
}

/** Measures each subject once a round, so that a change in the machine's speed falls on all alike. */
export async function interleave<Subject, Result>(
  subjects: readonly Subject[],
  measure: (subject: Subject) => Promise<Result>,
  rounds = ROUNDS,
): Promise<Map<Subject, Result[]>> {
  const results = new Map(subjects.map((subject) => [subject, [] as Result[]]));
  for (let round = 0; round < rounds; round++) {
    for (const subject of round % 2 === 0 ? subjects : subjects.toReversed()) {
      results.get(subject)!.push(await measure(subject));
    }
  }
  return results;
}

/** Polls until `look` gives something truthy. */
export async function waitFor<Value>(
  what: string,
  look: () => Value | Promise<Value>,
): Promise<NonNullable<Value>> {
  for (const giveUpAt = performance.now() + WAIT_MS; performance.now() < giveUpAt; await sleep(10)) {
    const value = await look();
    if (value) return value;
  }
  throw new Error(`waited ${WAIT_MS / 1000} s for ${what}`);
}
