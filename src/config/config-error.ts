import { quote } from "../core/errors.js";

const MAX_LISTED_PROBLEMS = 10;

export interface Problem {
  readonly file: string;
  /** From 1. Unset if the fault is the whole file's. */
  readonly line?: number;
  readonly cause: string;
}

/** What is wrong with a configuration. Its message has a line for each problem: `file:line: cause`. */
export class ConfigError extends Error {
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    const listed = problems.slice(0, MAX_LISTED_PROBLEMS);
    const lines = listed.map(formatProblem);
    if (problems.length > listed.length) lines.push(`and ${problems.length - listed.length} more`);
    super(lines.join("\n"));
    this.problems = listed;
  }
}

export function formatProblem({ file, line, cause }: Problem): string {
  return printable(`${file}${line ? `:${line}` : ""}: ${cause}`);
}

/** File names and the parser's messages may hold anything. */
function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) => quote(character).slice(1, -1));
}
