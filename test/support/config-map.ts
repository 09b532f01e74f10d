import { existsSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";

let versions = 0;

/** Writes files as Kubernetes does: links through `..data`, which one rename points at a new folder. */
export function writeConfigMap(directory: string, files: Record<string, string>) {
  const version = `..version_${++versions}`;
  mkdirSync(join(directory, version));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, version, name), text);
  symlinkSync(version, join(directory, "..data_tmp"));
  renameSync(join(directory, "..data_tmp"), join(directory, "..data"));
  for (const name of Object.keys(files)) {
    if (!existsSync(join(directory, name))) symlinkSync(join("..data", name), join(directory, name));
  }
}
