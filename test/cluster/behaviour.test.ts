import { behaviourSuite, POLICIES } from "../behaviour/suite.js";
import { describeWithNats, startNats } from "./nats.js";
import { startNode, untilBalanced } from "./nodes.js";

describeWithNats("a cluster", () => {
  behaviourSuite("of three nodes, one with workers", async () => {
    const nats = await startNats();
    const nodes = await Promise.all(
      [[], [], ["--workers", "2"]].map((args) => startNode(nats.url, "--policies", POLICIES, ...args)),
    );
    await untilBalanced(nodes);
    return {
      addresses: nodes.map(({ address }) => address),
      stop: () => Promise.all(nodes.map((node) => node.stop())).finally(nats.stop),
    };
  });
});
