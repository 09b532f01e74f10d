import { makeTempDir } from "../support/temp.js";
import { startWeir } from "../support/weir-process.js";
import { behaviourSuite } from "./suite.js";

const withJournal =
  (...args: string[]) =>
  async () => {
    const directory = makeTempDir();
    const weir = await startWeir(["--data-dir", directory.path, ...args]);
    return { addresses: [weir.address], stop: () => weir.stop().finally(directory.remove) };
  };

behaviourSuite("in memory", async () => {
  const weir = await startWeir(["--ephemeral"]);
  return { addresses: [weir.address], stop: () => weir.stop() };
});
behaviourSuite("on the file journal", withJournal());
behaviourSuite("syncing every commit", withJournal("--fsync", "always"));
behaviourSuite("with two workers", withJournal("--workers", "2"));
