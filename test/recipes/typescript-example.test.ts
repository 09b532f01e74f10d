import { beforeAll, expect, it } from "vitest";
import { sharedWeir, times } from "../client/support.js";
import { deadAddress } from "../support/ports.js";
import { mustRun } from "../support/program.js";

const weir = sharedWeir();

const node = (args: string[], env = {}) =>
  mustRun([process.execPath, ...args], { env: { ...process.env, ...env } });
const tsc = (...args: string[]) => node(["node_modules/@typescript/native/bin/tsc", "-p", ...args]);
const run = async (address: string) =>
  (await node(["dist/examples/typescript/main.js"], { WEIR_ADDRESS: address })).trimEnd().split("\n");

beforeAll(() => tsc("examples/typescript"));

it("counts, and is refused after ten checks", async () => {
  expect(await run(weir.address)).toEqual(["hits: 1", ...times(4, () => "allowed: true")]);
  await run(weir.address);
  expect(await run(weir.address)).toEqual(["hits: 3", ...times(4, (check) => `allowed: ${check < 2}`)]);
});

it("goes on when Weir is down", async () => {
  expect(await run(await deadAddress())).toEqual(
    times(5, () => expect.stringMatching(/^weir is unavailable/)),
  );
});

it("has recipes that compile against the package's types", async () => {
  expect(await tsc("examples/recipes", "--noEmit")).toBe("");
});
