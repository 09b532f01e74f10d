// Builds the package. npm runs this after an install in a clone, before `npm pack`, and when it installs from git.
import { execSync } from "node:child_process";
import {
  copyFileSync,
  cpSync,
  existsSync,
  globSync,
  mkdirSync,
  mkdtempDisposableSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import process from "node:process";

/** The outer npm's flags reach this one through the environment. */
const OWN_FLAGS = "--global=false --location=project --dry-run=false";
/** `npm pack` prints its result on standard output, so nothing here does. */
const npm = (command, cwd) => execSync(`npm ${OWN_FLAGS} ${command}`, { cwd, stdio: ["ignore", 2, 2] });

function build(cwd) {
  npm("run build", cwd);
  // The classes, the client and the adapters again, for programs and test runners that can only `require`.
  npm("exec --no -- tsc -p tsconfig.commonjs.json", cwd);
  writeFileSync(join(cwd, "dist/commonjs/package.json"), '{ "type": "commonjs" }\n');
}

/** A global install may be unpacking packages into this folder meanwhile, so the compiler is installed elsewhere. */
function buildElsewhere() {
  using copy = mkdtempDisposableSync(join(tmpdir(), "weir-build-"));
  const sources = ["src", "generated", "package.json", "package-lock.json", ...globSync("tsconfig*.json")];
  for (const path of sources) cpSync(path, join(copy.path, path), { recursive: true });
  npm("ci --include=dev --ignore-scripts", copy.path);
  build(copy.path);
  cpSync(join(copy.path, "dist"), "dist", { recursive: true });
}

const { npm_config_global_prefix: prefix = "", _PACOTE_NO_PREPARE_: isFirstRun } = process.env;
// A fresh clone has no compiler, and nor has the clone that `npm install --global` makes.
if (existsSync("node_modules/typescript")) build(".");
else if (!isFirstRun) buildElsewhere();

// For a global install from git, npm runs this twice. Before the first run it puts a link to its temporary clone
// where the package should go, by mistake, and so throws away the dependencies that it had unpacked there.
const target = join(prefix, "lib/node_modules/weir-grpc");
const isTemporary = basename(process.cwd()).startsWith("git-clone");
if (isTemporary && !isFirstRun && existsSync(target) && realpathSync(target) === process.cwd()) {
  rmSync(target);
  mkdirSync(target);
  for (const file of ["package.json", "package-lock.json"]) copyFileSync(file, join(target, file));
  npm(`ci --omit=dev --ignore-scripts --prefix="${target}"`, target);
}
