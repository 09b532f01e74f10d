import { cpSync, existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { mustRun, ROOT } from "./program.js";

/** Copies what a fresh clone would hold, with the edits not yet committed: no node_modules and no dist. */
export async function copyCheckout(destination: string) {
  const listing = await mustRun(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: ROOT,
  });
  for (const file of listing.split("\0")) {
    if (file !== "" && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(destination, file));
  }
}

/** This environment as a user's shell would have it: without Weir's settings, or the checkout's tools on PATH. */
export const USER_ENV = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(WEIR_|NODE_ENV$)/.test(name))),
  PATH: process.env
    .PATH!.split(delimiter)
    .filter((directory) => !directory.includes("node_modules"))
    .join(delimiter),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};
