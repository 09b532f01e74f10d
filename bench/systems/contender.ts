import type { Model } from "../generator/model.js";
import type { Protocol } from "../generator/protocol.js";
import { isOnPath, type Program } from "../harness/program.js";

export interface Server {
  readonly ports: readonly number[];
  /** Every process whose time and memory count, but for their children. */
  readonly pids: readonly number[];
}

/** Its nodes are in the order of its ports. */
export interface Cluster extends Server {
  readonly nodes: readonly Program[];
}

/** A system, and one way to ask it. */
export interface Contender {
  readonly name: string;
  /** The programs that must be on PATH. */
  readonly needs: readonly string[];
  /** Starts an empty server, which lasts until the trial ends. */
  readonly start: () => Promise<Server>;
  readonly protocol: Protocol;
  readonly model: Model;
  /** Whether what is measured runs on Node, and so needs longer to reach its steady speed. */
  readonly isNode?: boolean;
}

/** The programs that were wanted and not found. Whoever reports them clears it. */
export const missingPrograms = new Set<string>();

export function available<Subject extends Pick<Contender, "needs">>(subjects: readonly Subject[]): Subject[] {
  return subjects.filter(({ needs }) => {
    const missing = needs.filter((program) => !isOnPath(program));
    for (const program of missing) missingPrograms.add(program);
    return missing.length === 0;
  });
}
