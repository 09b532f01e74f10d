import { dirname } from "node:path";
import { expect, it } from "vitest";
import { connectEnvoy } from "../envoy/envoy-rpc.js";
import { tempFile } from "../support/temp.js";
import { describeWithNats } from "./nats.js";
import { natsForTest, nodeForTest, untilBalanced } from "./nodes.js";

const CONFIG = "domain: d\ndescriptors:\n- { key: k, rate_limit: { unit: hour, requests_per_unit: 2 } }\n";

describeWithNats("Envoy's protocol on a cluster", () => {
  it("shares limits between nodes, and charges nothing for a refused request", async () => {
    const { url } = await natsForTest();
    const directory = dirname(tempFile("d.yaml", CONFIG));
    const nodes = await Promise.all([0, 1].map(() => nodeForTest(url, "--envoy-config", directory)));
    await untilBalanced(nodes);
    const [one, other] = nodes.map(({ address }) => connectEnvoy(address));
    const many = Array.from({ length: 20 }, (_, index) => `k=${index}`);

    expect(await one!.send("k=full", ...many)).toMatchObject({ overall_code: "OK" });
    expect(await other!.send("k=full")).toMatchObject({ overall_code: "OK" });
    expect(await one!.send("k=full", ...many)).toMatchObject({ overall_code: "OVER_LIMIT" });
    expect(await other!.send(...many)).toMatchObject({
      overall_code: "OK",
      statuses: many.map(() => ({ limit_remaining: 0 })),
    });
  });
});
