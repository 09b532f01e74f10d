import { readdir, realpath, stat } from "node:fs/promises";
import { join } from "node:path";

/**
 * The YAML files at or below a path, in order. Hidden names are left out: Kubernetes keeps a second way
 * to every file under `..data`.
 */
export async function configPaths(path: string, visited = new Set<string>()): Promise<string[]> {
  if (!(await stat(path)).isDirectory()) return [path];
  const real = await realpath(path);
  if (visited.has(real)) return [];
  visited.add(real);
  const paths: string[] = [];
  for (const name of (await readdir(path)).filter((name) => !name.startsWith(".")).sort()) {
    const child = join(path, name);
    if (/\.ya?ml$/i.test(name)) paths.push(child);
    else if (await isDirectory(child)) paths.push(...(await configPaths(child, visited)));
  }
  return paths;
}

/** A link to nothing is not one. */
export function isDirectory(path: string): Promise<boolean> {
  return stat(path).then(
    (stats) => stats.isDirectory(),
    () => false,
  );
}
