import { chmodSync, copyFileSync, cpSync, mkdirSync, readFileSync } from "node:fs";
import { basename, delimiter, join, posix } from "node:path";
import { USER_ENV } from "../support/checkout.js";
import { mustRun } from "../support/program.js";

const IS_ROOT = process.getuid!() === 0;

/** A stage of a Dockerfile, with a directory in place of its file system. */
class Stage {
  workdir = "/";
  user = "0:0";
  readonly env: Record<string, string> = {};
  readonly commands: Record<string, string[]> = {};

  /** Of the base image, it has only Node: this one, where any user can run it. */
  constructor(readonly root: string) {
    mkdirSync(this.path("/usr/local/bin"), { recursive: true });
    copyFileSync(process.execPath, this.path("/usr/local/bin/node"));
  }

  path(inImage: string) {
    return join(this.root, posix.resolve(this.workdir, inImage));
  }

  /** Moves every absolute path in a command or a setting into the stage's directory. */
  relocate(text: string) {
    return text.replace(/(?<=^|[\s=>"'])\//g, `${this.root}/`);
  }

  /** How to start a process in the container. Only root can become its user; anyone else stays who they are. */
  spawnOptions(overrides: Record<string, string> = {}) {
    const [uid, gid] = IS_ROOT ? this.user.split(":").map(Number) : [];
    const env = Object.fromEntries(
      Object.entries(this.env).map(([name, value]) => [name, this.relocate(value)]),
    );
    const PATH = [this.path("/usr/local/bin"), "/usr/bin", "/bin"].join(delimiter);
    return { cwd: this.path("."), env: { PATH, ...env, ...overrides }, uid, gid };
  }
}

export type Image = Stage;

/** Carries out a Dockerfile's steps with no Docker, under `directory`. It knows only the forms that ours uses. */
export async function buildWithoutDocker(context: string, directory: string): Promise<Image> {
  chmodSync(directory, 0o755);
  const linesOf = (file: string) =>
    readFileSync(join(context, file), "utf8")
      .replaceAll("\\\n", "")
      .match(/^[^#\s].*/gm)!;
  const sent = linesOf(".dockerignore");
  const stages = new Map<string, Stage>();
  let stage!: Stage;

  for (const line of linesOf("Dockerfile")) {
    const [instruction, ...words] = line.split(/\s+/) as [string, ...string[]];
    switch (instruction) {
      case "FROM": {
        const [, , name = "image"] = words;
        stages.set(name, (stage = new Stage(join(directory, name))));
        break;
      }
      case "WORKDIR":
        stage.workdir = words[0]!;
        mkdirSync(stage.path("."), { recursive: true });
        break;
      case "COPY": {
        const from = words[0]!.startsWith("--from=") ? stages.get(words.shift()!.split("=")[1]!)! : undefined;
        const target = words.pop()!;
        for (const source of words) {
          if (!from && !sent.includes(`!${source}`)) throw new Error(`.dockerignore leaves out ${source}`);
          cpSync(
            from ? from.path(source) : join(context, source),
            stage.path(target.endsWith("/") ? target + basename(source) : target),
            { recursive: true, verbatimSymlinks: true },
          );
        }
        break;
      }
      case "RUN": {
        const command = stage.relocate(words.join(" "));
        const permitted = IS_ROOT ? command : command.replace(/-o \d+ -g \d+/, "");
        await mustRun(["sh", "-c", permitted], { cwd: stage.path("."), env: USER_ENV });
        break;
      }
      case "USER":
        stage.user = words[0]!;
        break;
      case "ENV":
        Object.assign(stage.env, Object.fromEntries(words.map((word) => word.split("="))));
        break;
      case "HEALTHCHECK":
      case "ENTRYPOINT":
      case "CMD":
        stage.commands[instruction] = JSON.parse(line.slice(line.indexOf("[")));
        break;
      case "VOLUME":
      case "EXPOSE":
        break;
      default:
        throw new Error(`no way to carry out ${line}`);
    }
  }
  return stage;
}
