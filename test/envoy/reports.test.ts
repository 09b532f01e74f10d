import { appendFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { clockedNode } from "../support/clocked-node.js";
import { tempDir } from "../support/temp.js";
import { connectEnvoy, descriptor, serveEnvoy } from "./envoy-rpc.js";

const LIMITS = `
- { key: tokens, rate_limit: { unit: hour, requests_per_unit: 100 } }
- { key: bytes, rate_limit: { unit: hour, requests_per_unit: 100 } }
- { key: declared, rate_limit: { unit: hour, requests_per_unit: 100, report_after: true } }
`;
const OVER = "OVER_LIMIT: OVER_LIMIT 0/100 3600s";

describe("a cost that does not fit", () => {
  it("is dropped by a rule that nobody checks, so that trying again does not lock a client out", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    await ask(descriptor("tokens=a", 0));
    expect(await ask(descriptor("bytes=a", 150))).toBe(OVER);
    expect(await ask(descriptor("bytes=a", 100))).toBe("OK: OK 0/100 3600s");
  });

  it("is recorded by a rule that was asked with amount 0, or says report_after", async () => {
    const { ask } = await serveEnvoy(LIMITS);
    await ask(descriptor("tokens=someone", 0));
    for (const entries of ["tokens=a", "declared=a"]) {
      await ask(descriptor(entries, 150));
      expect(await ask(descriptor(entries, 0))).toBe(OVER);
    }
  });

  it("is recorded once beside other descriptors, which spend nothing, and only if it is explicit", async () => {
    const { ask, rpc } = await serveEnvoy(LIMITS);
    const used = async (key: string) =>
      (await rpc.call("Inspect", { namespace: "envoy:d", key })).logs[0]?.used;
    await ask(descriptor("declared=a", 60), "bytes=a");
    await ask(descriptor("declared=a", 60), descriptor("declared=b", 5), "bytes=a");
    await ask("declared=a");
    expect([await used("declared=a"), await used("declared=b"), await used("bytes=a")]).toEqual([120, 5, 1]);
  });

  it("is recorded when a reload, or a restart, came after the check", async () => {
    const dataDir = tempDir();
    const { ask, reload, file, close, clock } = await serveEnvoy(LIMITS, { dataDir });
    await ask(descriptor("tokens=a", 0));
    await reload(() => appendFileSync(file, "- key: more\n"));
    await ask(descriptor("tokens=a", 150));
    expect(await ask("tokens=a")).toBe(OVER);

    await close();
    const again = connectEnvoy((await clockedNode({ envoyConfig: file, dataDir }, clock)).address);
    await again.ask(descriptor("tokens=b", 150));
    expect(await again.ask("tokens=b")).toBe(OVER);
  });
});
