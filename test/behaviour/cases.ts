import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import type { Subject } from "./suite.js";

type Request = { namespace?: string; requests?: Request[] };
type Step = [rpc: string, request: Request, expected: { code?: number }];

const cases: Record<string, Step[]> = Object.assign(
  {},
  ...["cases.json", "rule-cases.json"].map((file) =>
    JSON.parse(readFileSync(new URL(file, import.meta.url), "utf8")),
  ),
);

export function caseTests(subject: Subject) {
  const isolate = (request: Request): Request =>
    request.requests
      ? { ...request, requests: request.requests.map(isolate) }
      : { ...request, namespace: subject.namespace + (request.namespace ?? "") };

  it.each(Object.entries(cases))("%s", async (_, steps) => {
    for (const [index, [rpc, request, expected]] of steps.entries()) {
      const reply = expect(subject.rpc().call(rpc, isolate(request)), `step ${index}`);
      await (expected.code ? reply.rejects : reply.resolves).toMatchObject(expected);
    }
  });
}
