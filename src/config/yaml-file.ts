import { createHash } from "node:crypto";
import { stat } from "node:fs/promises";
import { LineCounter } from "yaml";
import type { z } from "zod";
import { messageOf } from "../core/errors.js";
import { ConfigError, type Problem } from "./config-error.js";
import { explain, problemsIn } from "./fields.js";
import { parseYaml } from "./parse-yaml.js";
import { readText } from "./text-files.js";
import { YamlData, type Path } from "./yaml-data.js";

const MAX_FILE_MIB = 4;

/** A parsed file, which knows the line of everything in it. Whatever fails here throws a ConfigError. */
export class YamlFile {
  private readonly data: YamlData;
  private readonly lines = new LineCounter();

  private constructor(
    readonly path: string,
    text: string,
    typedField: string | undefined,
  ) {
    const fail = (offset: number, cause: string): never => {
      throw new ConfigError([{ file: path, line: this.lineAt(offset), cause }]);
    };
    this.data = new YamlData(parseYaml(text, this.lines, fail), typedField, fail);
  }

  /** Scalars are read as text, except below a field named `typedField`. */
  static async read(path: string, typedField?: string): Promise<YamlFile> {
    const text = await readBounded(path).catch((error: unknown) => {
      throw unreadable(path, error);
    });
    return new YamlFile(path, text, typedField);
  }

  get documents(): readonly unknown[] {
    return this.data.documents;
  }

  /** For a file that may hold only one document. */
  parse<Output>(schema: z.ZodType<Output>): Output {
    if (this.documents.length === 1) return this.parseEach(schema)[0]!;
    throw new ConfigError([
      this.problem([1], "a second YAML document starts here, and a file holds only one"),
    ]);
  }

  parseEach<Output>(schema: z.ZodType<Output>): Output[] {
    return this.documents.map((document, index) => {
      const result = schema.safeParse(document, { error: explain });
      if (result.success) return result.data;
      const problems = result.error.issues
        .flatMap(problemsIn)
        .map(([path, cause]) => this.problem([index, ...path], cause));
      throw new ConfigError(problems.sort((a, b) => a.line - b.line));
    });
  }

  problem(path: Path, cause: string): Required<Problem> {
    return { file: this.path, line: this.lineOf(path), cause };
  }

  lineOf(path: Path): number {
    return this.lineAt(this.data.offsetOf(path));
  }

  private lineAt(offset: number): number {
    return Math.max(1, this.lines.linePos(offset).line);
  }
}

async function readBounded(path: string): Promise<string> {
  const stats = await stat(path);
  if (!stats.isFile()) throw new Error("it is not a regular file");
  if (stats.size <= MAX_FILE_MIB * 2 ** 20) return readText(path);
  throw new Error(`it is ${stats.size} bytes long, and may be at most ${MAX_FILE_MIB} MiB`);
}

export function unreadable(file: string, error: unknown): ConfigError {
  const isMissing = (error as NodeJS.ErrnoException).code === "ENOENT";
  const cause = isMissing
    ? "there is no such file or directory"
    : messageOf(error).replace(`${file} is`, "it is");
  return new ConfigError([{ file, cause }]);
}

/** A digest of what `parse` returned. Files that differ only in comments, layout and spelling get the same one. */
export function digestOf(parsed: unknown): string {
  return createHash("sha256").update(JSON.stringify(parsed)).digest("hex").slice(0, 16);
}
