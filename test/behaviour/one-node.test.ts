import { startInGrpcJs } from "../support/grpc-js-server.js";
import { makeTempDir } from "../support/temp.js";
import { startWeir } from "../support/weir-process.js";
import { behaviourSuite, POLICIES } from "./suite.js";

const withJournal =
  (...args: string[]) =>
  async () => {
    const directory = makeTempDir();
    const weir = await startWeir(["--data-dir", directory.path, "--policies", POLICIES, ...args], {
      env: { WEIR_SKIP_WARM_UP: "false" },
    });
    return { addresses: [weir.address], stop: () => weir.stop().finally(directory.remove) };
  };

behaviourSuite("in memory", async () => {
  const weir = await startWeir(["--ephemeral", "--policies", POLICIES]);
  return { addresses: [weir.address], stop: () => weir.stop() };
});
behaviourSuite("on the file journal", withJournal());
behaviourSuite("syncing every commit", withJournal("--fsync", "always"));
behaviourSuite("with two workers", withJournal("--workers", "2"));
behaviourSuite("in a grpc-js server", async () => {
  const directory = makeTempDir();
  const { address, stop } = await startInGrpcJs({
    dataDir: directory.path,
    policies: POLICIES,
    allowUnauthenticated: true,
  });
  return { addresses: [address], stop: () => stop().finally(directory.remove) };
});
