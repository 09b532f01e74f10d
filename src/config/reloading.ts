import { stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../core/errors.js";

const POLL_MS = 350;

/** Settings that live in files. */
export interface Source<Value> {
  /** For the log: "policies". */
  readonly name: string;
  /** The files that `load` would read now. */
  paths(): readonly string[] | Promise<readonly string[]>;
  /** Rejects with a message that names the file and the cause, and holds no secret. */
  load(): Promise<Value>;
}

const reloads = new Set<() => void>();

/** Reloads every source in this process now, changed or not. */
export function reloadAll(): void {
  for (const reload of reloads) reload();
}

/**
 * The last good value of a source. It polls, because that alone sees a write in place, a rename and a
 * symlink swap alike, on every file system. A change counts once it has held still for a whole poll.
 */
export class Reloading<Value> {
  loadedAtMs = Date.now();
  /** Why the last reload failed; empty if it did not. */
  error = "";
  private readonly listeners: (() => void)[] = [];
  private readonly closing = new AbortController();
  private reloading = Promise.resolve();

  private constructor(
    public current: Value,
    private version: string,
    private readonly source: Source<Value>,
    private readonly logger: Logger,
  ) {}

  /** Rejects if the first load does. */
  static async start<Value>(source: Source<Value>, logger: Logger): Promise<Reloading<Value>> {
    const version = await versionOf(source);
    const reloading = new Reloading(await source.load(), version, source, logger);
    reloads.add(reloading.reload);
    reloading.poll().catch(() => undefined); // Only closing ends it.
    return reloading;
  }

  /** The listener runs in the same turn as the change of `current`. */
  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  close(): void {
    reloads.delete(this.reload);
    this.closing.abort();
  }

  private readonly reload = (): void => {
    this.reloading = this.reloading.then(() => this.load());
  };

  private async poll(): Promise<never> {
    for (let previous = this.version; ;) {
      await sleep(POLL_MS, undefined, { signal: this.closing.signal, ref: false });
      const version = await versionOf(this.source);
      if (version !== this.version && version === previous) this.reload();
      await this.reloading;
      previous = version;
    }
  }

  private async load(): Promise<void> {
    const { source, logger } = this;
    const version = await versionOf(source);
    try {
      const value = await source.load();
      if (version !== (await versionOf(source))) return; // Caught in mid-write: the poll will come back to it.
      this.current = value;
    } catch (error) {
      this.version = version;
      this.error = messageOf(error);
      logger.error(
        { cause: this.error },
        `could not reload the ${source.name}; what was loaded before stays in force`,
      );
      return;
    }
    this.version = version;
    this.error = "";
    this.loadedAtMs = Date.now();
    for (const listener of this.listeners) this.tell(listener);
    if (this.error === "") logger.info(`reloaded the ${source.name}`);
  }

  private tell(listener: () => void): void {
    try {
      listener();
    } catch (error) {
      this.error = messageOf(error);
      this.logger.error({ cause: this.error }, `could not apply all of the ${this.source.name}`);
    }
  }
}

/** Text that changes whenever one of the source's files does. If a file cannot be found, it is the error's message. */
async function versionOf(source: Source<unknown>): Promise<string> {
  const describe = async (path: string): Promise<string> => {
    const { ino, size, mtimeMs, ctimeMs } = await stat(path);
    return [path, ino, size, mtimeMs, ctimeMs].join();
  };
  try {
    return (await Promise.all((await source.paths()).map(describe))).join("\n");
  } catch (error) {
    return messageOf(error);
  }
}
