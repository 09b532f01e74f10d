// Which files of a directory hold domains. envoyproxy/ratelimit reads them all, whatever they are called,
// and fails on any that is not one. Weir leaves those alone, and says so.
import { createReadStream } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { Problem } from "../config/config-error.js";

/** How much of a file is searched for a domain. The search is repeated at every poll for changes. */
const HEAD_BYTES = 64 * 1024;
const DOMAIN_FIELD = /^[ \t{]*["']?(?:domain|descriptors)["']?[ \t]*:/m;

export interface ConfigPaths {
  /** In order of their names. */
  readonly paths: string[];
  readonly skipped: Problem[];
}

/** The files at or below a path. */
export async function configPaths(root: string): Promise<ConfigPaths> {
  if (!(await stat(root)).isDirectory()) return { paths: [root], skipped: [] };
  const found: ConfigPaths = { paths: [], skipped: [] };
  const visited = new Set<string>();
  const skip = (file: string, reason: string): unknown =>
    found.skipped.push({ file, cause: `skipped: ${reason}` });

  const walk = async (directory: string): Promise<void> => {
    const real = await realpath(directory);
    if (visited.has(real)) return;
    visited.add(real);
    // Kubernetes keeps a second way to every file under `..data`.
    const names = (await readdir(directory)).filter((name) => !name.startsWith(".."));
    for (const name of names.sort()) {
      const path = join(directory, name);
      if (name.startsWith(".")) skip(path, "its name starts with a dot");
      else if (await isDirectory(path)) await walk(path);
      else if (/\.ya?ml$/i.test(name)) found.paths.push(path);
      else if (/\.(?:ya?ml|json)[.~#]|\.md$/i.test(name)) {
        skip(path, "its name is that of a backup or of notes");
      } else if (await mayHoldDomain(path)) found.paths.push(path);
      else skip(path, "no domain field was found in it");
    }
  };
  await walk(root);
  return found;
}

/** A link to nothing is not one. */
export function isDirectory(path: string): Promise<boolean> {
  return stat(path).then(
    (stats) => stats.isDirectory(),
    () => false,
  );
}

/** A `.json` file that is broken or cannot be read may hold one, so loading it gives the error. */
async function mayHoldDomain(path: string): Promise<boolean> {
  const isJson = /\.json$/i.test(path);
  try {
    // Opening a named pipe would wait for a writer.
    if (!(await stat(path)).isFile()) return false;
    const head = await text(createReadStream(path, { end: HEAD_BYTES - 1 }));
    if (!isJson) return !head.includes("\0") && DOMAIN_FIELD.test(head);
    const fields = JSON.parse(head) as object;
    return "domain" in fields || "descriptors" in fields;
  } catch {
    return isJson;
  }
}
