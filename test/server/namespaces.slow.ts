import { once } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { connectForTest } from "../support/rpc.js";
import { weirForTest } from "../support/weir-process.js";
import { outcomeOf, scrape, teamFiles, TEAMS } from "./teams.js";

const CONFIG_OK = 'weir_config_ok{config="namespaces"}';
const SOON = { timeout: 30_000 };

it("reloads a namespaces file in workers, with its token files, and keeps what was good", async () => {
  const { flags, write, directory } = teamFiles();
  const weir = await weirForTest([
    "--ephemeral",
    "--workers",
    "2",
    "--metrics-listen",
    "127.0.0.1:0",
    ...flags,
  ]);
  const hit = (token: string, namespace: string) =>
    outcomeOf(connectForTest(weir.address, { token }).call("Hit", { key: "k", namespace }));
  const isOk = async () => (await scrape(weir.metricsAddress))[CONFIG_OK];
  const { call, status } = connectForTest(weir.address, { token: "secret-red" }).stream("HitStream");
  const onStream = async () => {
    call.write({ requests: ["red", "green"].map((namespace) => ({ key: "k", namespace })) });
    return (await once(call, "data"))[0].responses.map(({ error }: { error: unknown }) => !error);
  };
  expect([await onStream(), await isOk()]).toEqual([[true, false], 1]);

  write("namespaces.yaml", "namespaces: [");
  expect((await weir.waitForLog(/could not reload the namespaces/)).cause).toContain("namespaces.yaml:1");
  expect([await onStream(), await isOk()]).toEqual([[true, false], 0]);

  // The token file comes after the line that names it.
  const from = weir.logs.length;
  write("namespaces.yaml", TEAMS.replace("red: { token_file: red", "green: { token_file: green"));
  expect((await weir.waitForLog(/could not reload the namespaces/, from)).cause).toContain("green.txt");
  write("green.txt", "secret-red");
  await expect.poll(onStream, SOON).toEqual([false, true]);
  expect(await isOk()).toBe(1);

  // One team's mistake holds up no other's revocation.
  rmSync(join(directory, "blue.txt"));
  await weir.waitForLog(/could not reload the tokens of a namespace/);
  write("green.txt", "secret-new");
  await expect.poll(() => hit("secret-new", "green"), SOON).toBe("ok");
  call.write({});
  expect(await status).toMatchObject({ code: 16 });
  expect([await hit("secret-blue", "blue"), await isOk()]).toEqual(["ok", 0]);
  expect(weir.output.stdout).not.toContain("secret-");
});
