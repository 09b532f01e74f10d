import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { times } from "../client/support.js";
import { describeWith } from "../support/tools.js";
import { WEIR } from "../support/weir-process.js";
import { failed, said, setUp } from "./support.js";

it("sets, shows and deletes overrides", async () => {
  const { weir, client, server, policies } = await setUp();
  const set = await weir(
    "override set acme --policy plan --limit monthly=2000 --limit burst=9 --for 24h --reason \x1b812",
  );
  expect(set.stdout).toMatch(/\nacme +plan +monthly=2,000 burst=9 +\d{4}-\S+Z +\\u001b812\n$/);
  expect((await client.allow({ key: "acme", policy: "plan", detail: true })).rules).toMatchObject([
    { limit: 9 },
    { limit: 2000 },
  ]);
  expect((await weir("inspect acme")).stdout).toMatch(
    /\nplan +monthly +1 +2,000 +month +ok\n\nPOLICY +OVERRIDE/,
  );
  expect(await weir("override delete acme --policy plan")).toEqual(said("deleted"));

  await weir("override set a --policy api --tier internal");
  await weir("override set b --policy api --blocked -n shop");
  await weir("override set c --policy api --unlimited");
  expect(await weir("override list")).toEqual(
    said(`KEY       POLICY  OVERRIDE       ENDS   REASON
a         api     tier internal  never  -
c         api     unlimited      never  -
[shop] b  api     blocked        never  -`),
  );
  const logged = server.logs.length;
  writeFileSync(policies, "policies: { api: { unlimited: true } }");
  server.child.kill("SIGHUP");
  await server.waitForLog(/loaded/, logged);
  expect((await weir("override list")).stdout).toMatch(/PROBLEM\na .*"internal"/);

  expect(await weir("override set a --policy api --blocked --unlimited")).toEqual(
    failed("exactly one of --limit"),
  );
  expect(await weir("override set a --policy api --limit 5")).toEqual(failed("such as monthly=200000"));
  expect(await weir("override set a --blocked")).toEqual(failed("--policy"));
});

it("lists more overrides than a page holds", async () => {
  const { weir, client } = await setUp();
  await Promise.all(
    times(1010, (index) => client.setOverride({ key: `k${index}`, policy: "api", blocked: true })),
  );
  expect(JSON.parse((await weir("override list --json")).stdout).overrides).toHaveLength(1010);
});

it("forgets a namespace with no terminal only if told to", async () => {
  const { weir, client } = await setUp();
  for (const namespace of ["shop", "other"]) await client.hit({ key: "k", namespace });
  expect(await weir("forget-namespace shop")).toEqual(
    failed("give --yes to forget 1 entry in namespace shop"),
  );
  expect(await weir("forget-namespace shop --dry-run")).toEqual(
    said("would forget 1 entry in namespace shop"),
  );
  expect(await weir("forget-namespace shop --yes")).toEqual(said("forgot 1 entry in namespace shop"));
  expect((await client.topKeys()).counters).toMatchObject([{ namespace: "other" }]);
});

// The flags are those of util-linux's `script`, which gives a command a terminal.
if (process.platform === "linux") {
  describeWith(["script"], "on a terminal", () => {
    it("forgets a namespace only after a yes", async () => {
      const { address, client } = await setUp();
      const counter = { key: "k", namespace: "shop" };
      await client.hit(counter);
      const answer = async (text: string) => {
        const command = `"$NODE" "$WEIR" forget-namespace shop --address ${address}`;
        const env = { PATH: process.env.PATH, NODE: process.execPath, WEIR };
        const child = spawn("script", ["-qec", command, "/dev/null"], { env });
        child.stdout.on("data", (chunk) => String(chunk).includes("[y/N]") && child.stdin.write(text));
        const [code] = await once(child, "close");
        return { code, hits: (await client.getHits(counter)).hits };
      };
      expect(await answer("\n")).toEqual({ code: 1, hits: 1 });
      expect(await answer("y\n")).toEqual({ code: 0, hits: 0 });
    });
  });
}
