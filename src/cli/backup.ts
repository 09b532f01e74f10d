import { SingleBar } from "cli-progress";
import { Command } from "commander";
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { RestoreAction } from "../../generated/weir/v1/admin.js";
import type { WeirClient } from "../client/index.js";
import { MAX_PAGE_PART_BYTES } from "../core/bounds.js";
import { messageOf, WeirError } from "../core/errors.js";
import { ALL_SHARDS } from "../core/shard-of.js";
import { BackupReader, BackupWriter } from "./backup-file.js";
import { withClient, type Report } from "./client-command.js";
import { formatCount, formatSize, formatWait, printable } from "./format.js";

/** With a second between them, enough to outlast a failover or a restart. */
const MAX_TRIES = 15;
const PASSING: readonly string[] = ["PLACE_LOST", "NOT_SERVING", "OUTCOME_UNKNOWN", "DEADLINE_PASSED"];

export function backupCommand(): Command {
  const command = new Command("backup")
    .description("copy all that a node or a cluster holds into a file, while it serves")
    .argument("<file>", "replaced only once the new backup is whole");
  return withClient(command, "admin", (client, _, path) => backUp(client, path));
}

export function restoreCommand(): Command {
  const command = new Command("restore")
    .description("load a backup into a node or a cluster, while it serves")
    .argument("<file>")
    .option("--overwrite", "replace the entries that the server already has");
  return withClient<{ overwrite?: boolean }>(
    command,
    "admin",
    async (client, { overwrite = false }, path) => {
      const file = await BackupReader.open(path);
      return restore(client, file, overwrite).finally(() => file.close());
    },
  );
}

async function backUp(client: WeirClient, path: string): Promise<Report> {
  const { keys = 0 } = await client.getStatus();
  const file = await BackupWriter.create(path, Date.now());
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.once(signal, () => {
      rmSync(file.draftPath, { force: true });
      process.kill(process.pid, signal);
    });
  }
  let entries = 0;
  try {
    await withProgress("Backing up", keys, async (show) => {
      for (const shard of ALL_SHARDS) {
        const { mark } = file;
        entries += await patiently(() => {
          file.mark = mark;
          return copyShard(client, shard, file, (copied) => show(entries + copied));
        });
      }
    });
    await file.finish();
  } catch (error) {
    await file.discard();
    throw error;
  }
  const bytes = file.mark.at;
  const line = `wrote ${formatCount(entries)} entries to ${printable(path)} (${formatSize(bytes)})`;
  return { data: { entries, bytes }, lines: [line] };
}

async function copyShard(
  client: WeirClient,
  shard: number,
  file: BackupWriter,
  show: (entries: number) => void,
): Promise<number> {
  const parts: Buffer[] = [];
  let [token, entries] = ["", 0];
  do {
    const reply = await client.readBackup({ shard, token });
    parts.push(Buffer.from(reply.part));
    if (!reply.continued) await file.add(shard, Buffer.concat(parts.splice(0)));
    show((entries += reply.entries));
    ({ token } = reply);
  } while (token !== "");
  return entries;
}

async function restore(client: WeirClient, file: BackupReader, overwrite: boolean): Promise<Report> {
  const track = (underWay: boolean): Promise<{ wasUnderWay: boolean }> =>
    patiently(() => client.trackRestore({ backupId: file.id, underWay }));
  const { wasUnderWay } = await client.trackRestore({ backupId: file.id });

  // The server reads every page, so one that passes here cannot turn out to be bad halfway through.
  const { existing } = await sendAll(client, file, "Checking", RestoreAction.RESTORE_ACTION_UNSPECIFIED);
  if (existing > 0 && !overwrite && !wasUnderWay) {
    const cause = `the server already has ${formatCount(existing)} of the backup's entries`;
    throw new Error(`${cause}, so nothing was restored: give --overwrite to replace them`);
  }

  await track(true);
  const action = overwrite ? RestoreAction.RESTORE_ACTION_OVERWRITE : RestoreAction.RESTORE_ACTION_ADD;
  const { live, written } = await sendAll(client, file, "Restoring", action).catch((cause: unknown) => {
    throw new Error(`the restore stopped part of the way, and can be run again: ${messageOf(cause)}`, {
      cause,
    });
  });
  await track(false);

  const { takenAtMs } = file;
  const kept = live - written;
  const age = formatWait(Math.max(0, Date.now() - takenAtMs));
  const lines = [`restored ${formatCount(written)} entries from a backup taken ${age} ago`];
  if (kept > 0) lines.push(`kept ${formatCount(kept)} that the server already had`);
  return { data: { restored: written, kept, takenAtMs }, lines };
}

interface Counts {
  live: number;
  existing: number;
  written: number;
}

function sendAll(
  client: WeirClient,
  file: BackupReader,
  title: string,
  action: RestoreAction,
): Promise<Counts> {
  return withProgress(title, file.bytes, async (show) => {
    const totals = { live: 0, existing: 0, written: 0 };
    for await (const { shard, page, end } of file.pages()) {
      const { live, existing, written } = await patiently(() => sendPage(client, shard, page, action));
      totals.live += live;
      totals.existing += existing;
      totals.written += written;
      show(end);
    }
    return totals;
  });
}

async function sendPage(
  client: WeirClient,
  shard: number,
  page: Buffer,
  action: RestoreAction,
): Promise<Counts> {
  for (let at = 0, token = ""; ;) {
    const part = page.subarray(at, (at += MAX_PAGE_PART_BYTES));
    const reply = await client.restorePage({ shard, part, continued: at < page.length, token, action });
    if (at >= page.length) return reply;
    ({ token } = reply);
  }
}

/** The work must be safe to do again from its start. */
async function patiently<Result>(work: () => Promise<Result>): Promise<Result> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (tries === MAX_TRIES || !(error instanceof WeirError) || !PASSING.includes(error.reason)) {
        throw error;
      }
      await sleep(1000);
    }
  }
}

/** The bar is drawn on standard error, and only if that is a terminal. */
async function withProgress<Result>(
  title: string,
  total: number,
  work: (show: (done: number) => void) => Promise<Result>,
): Promise<Result> {
  const format = `${title} {bar} {percentage}%  {eta_formatted} left`;
  const bar = new SingleBar({ format, clearOnComplete: true, linewrap: true, barsize: 30 });
  bar.start(total, 0);
  try {
    return await work((done) => bar.update(Math.min(done, total)));
  } finally {
    bar.stop();
  }
}
