import type { Reporter, TestModule } from "vitest/node";

/** Ends a run by saying which tests were skipped for want of an outside program, and how to get it. */
export class SkippedReporter implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]) {
    const lacks = modules
      .flatMap(({ children }) => [...children.allTests()])
      .flatMap(({ fullName }) => /\(skipped: no (.+?) on PATH\)/.exec(fullName)?.[1] ?? []);
    if (lacks.length === 0) return;
    const programs = [...new Set(lacks.flatMap((names) => names.split(", ")))];
    console.log(`${lacks.length} tests did not run, for want of ${programs.join(", ")}.`);
    if (programs.includes("nats-server")) console.log("So the cluster is untested on real NATS.");
    console.log("To install what is missing, as root on Debian: bash .ci/run install");
  }
}
