import { expect, it } from "vitest";
import { describeWithNats } from "../cluster/nats.js";
import { natsForTest, nodeForTest, untilBalanced } from "../cluster/nodes.js";
import { tempFile } from "../support/temp.js";
import { connectEnvoy, descriptor } from "./envoy-rpc.js";

const LIMITS = `
domain: d
descriptors:
- { key: tokens, rate_limit: { unit: hour, requests_per_unit: 100 } }
- { key: user, rate_limit: { unit: hour, requests_per_unit: 1 } }
- { key: site, rate_limit: { unit: hour, requests_per_unit: 10 } }
- { key: quota, quota_mode: true, rate_limit: { unit: hour, requests_per_unit: 1 } }
`;

describeWithNats("Envoy's protocol on a cluster", () => {
  it("records reports, spends nothing on a refusal and tries each quota, whichever node has the log", async () => {
    const { url } = await natsForTest();
    const file = tempFile("d.yaml", LIMITS);
    const nodes = await Promise.all([1, 2].map(() => nodeForTest(url, "--envoy-config", file)));
    await untilBalanced(nodes);
    const [first, second] = [connectEnvoy(nodes[0]!.address), connectEnvoy(nodes[1]!.address)];

    for (let round = 0; round < 8; round++) {
      await second.ask(descriptor(`tokens=${round}`, 150));
      expect(await first.ask(descriptor(`tokens=${round}`, 0))).toMatch(/^OVER_LIMIT/);

      const both = [`site=${round}`, `user=${round}`];
      await first.ask(...both);
      expect(await second.ask(...both)).toMatch(/^OVER_LIMIT: OK 9\/10 \d+s, OVER_LIMIT 0\/1/);
      expect(await first.ask(both[0]!)).toMatch(/^OK: OK 8\/10/);

      const quotas = [`quota=a${round}`, `quota=b${round}`];
      await first.ask(quotas[0]!);
      expect(await second.ask(...quotas)).toMatch(/^OK: OVER_LIMIT 0\/1 \d+s, OK 0\/1/);
      expect(await first.ask(...quotas)).toMatch(/^OVER_LIMIT/);
    }
  });
});
