import { expect, it, vi } from "vitest";
import { allowCommand } from "../../src/cli/allow.js";
import { rulesOf } from "../../src/cli/rule-flags.js";
import { spawnWeir } from "../support/weir-process.js";
import { said, setUp } from "./support.js";

it("takes every kind of rule, and clears them all from the key alone", async () => {
  const { weir, client } = await setUp();
  const rules = [
    "limit=9,window=1h",
    "limit=8,window=1h,per_request",
    "limit=1,window=1h,burst=7",
    "limit=6,period=Monthly,timezone=Asia/Tokyo",
    "name=yearly,limit=5,period=year,lockout=1h,4h",
    "limit=4,lease=1h",
  ];
  const allow = `allow k --cost 2 --timestamp-ms 0 --request-id r --detail --rule ${rules.join(" --rule ")}`;
  expect(await weir(allow)).toEqual(
    said(`allowed: 3 left of 5 per year (yearly); holds a slot for 1h

RULE    USED  LIMIT  LEFT  WINDOW       CLEAR IN  STATE
1h         2      9     7  1h           1h        ok
1h         1      8     7  1h           1h        ok
1h         2      1     5  1h, burst 7  2h        ok
month      2      6     4  month        30d15h    ok
yearly     2      5     3  year         365d      ok
lease      1      4     3  1h lease     1h        ok`),
  );
  expect(await weir("reset k --period month")).toEqual(said("cleared the month's quota"));
  expect((await weir("reset k")).stdout.trim().split("\n").sort()).toEqual([
    "cleared rule yearly",
    "cleared the 1h bucket",
    "cleared the 1h window",
    "cleared the 1h window of requests",
    "cleared the slots",
  ]);
  expect((await client.inspect({ key: "k" })).logs).toEqual([]);
});

it("shows a lock-out, and clears it", async () => {
  const { weir } = await setUp();
  const allow = (ms: number) =>
    weir(`allow k --name tries --limit 1 --window 1s --lockout 1h --timestamp-ms ${ms}`);
  await allow(0);
  expect(await allow(1)).toEqual(said("refused: locked out by 1 per 1s (tries); retry in 1h", 1));
  expect((await weir("inspect k")).stdout).toMatch(/\n- +tries +1 +1 +1s +locked out for 1h\n/);
  expect(await weir("reset k")).toEqual(said("cleared rule tries"));
  expect(await allow(2)).toEqual(said("allowed: 0 left of 1 per 1s (tries)"));
});

it("starts periods at the anchor", async () => {
  const { weir } = await setUp();
  const { stdout } = await weir(
    "allow k --limit 1 --period day --anchor 2026-01-31T03:00+01:00 --timestamp-ms 0 --json",
  );
  expect(JSON.parse(stdout)).toMatchObject({ resetAfterMs: 2 * 3_600_000 });
});

it("waits its turn, unless that is too far off, and gives the turn back when interrupted", async () => {
  const { weir, client, address } = await setUp();
  const check = { key: "k", limit: 1, windowMs: 1_800_000 };
  const allow = "allow k --limit 1 --window 30m --max-wait";
  await client.allow(check);
  expect(await weir(`${allow} 1m`)).toMatchObject({ code: 1, stdout: expect.stringMatching(/^refused/) });
  expect((await weir(`${allow} 1h --peek`)).stdout).toMatch(/^allowed: .*; wait (29m|30m)/);

  const isBooked = async () => (await client.allow({ ...check, mode: "peek" })).retryAfterMs > check.windowMs;
  const waiting = spawnWeir(`${allow} 1h --timeout 30s --address ${address}`.split(" "));
  await vi.waitUntil(isBooked, { timeout: 30_000 });
  await waiting.stop("SIGINT");
  expect(waiting.child.signalCode).toBe("SIGINT");
  expect(await isBooked()).toBe(false);
});

it("replays, renews and settles a request by its id", async () => {
  const { weir, client } = await setUp();
  const allow =
    "allow k --rule limit=1,lease=1h --rule name=tokens,limit=100,window=1h --cost 50 --request-id a";
  await weir(allow);
  expect(await weir(allow)).toEqual(said("allowed: 0 left of 1 at once; holds a slot for 1h; replayed"));
  expect(await weir("renew k --request-id a")).toEqual(said("renewed for 1h"));
  expect((await weir("inspect k")).stdout).toMatch(/\n\nREQUEST ID.*\na +Allow +50 .* holds a slot for /);
  expect(await weir("settle k --request-id a --cost 20")).toEqual(said("settled"));
  expect((await client.inspect({ key: "k" })).logs).toContainEqual(expect.objectContaining({ used: 20 }));
  expect(await weir("renew k --request-id a")).toMatchObject({ code: 1 });
  expect(await weir("settle k --request-id a -n b")).toEqual(
    said("not settled: no request a is held for k in namespace b", 1),
  );
  await client.hit({ key: "k", requestId: "h" });
  expect(await weir("hit k --request-id h")).toEqual(said("1"));
});

it.each([
  ["--limit 3", "window is missing"],
  ["--limit 3 --window 1month", "give --period month"],
  ["--limit 3 --window 1s --period day", "window and period are both set"],
  ["--limit 3 --period day --timezone Berlin", 'timezone "Berlin" is not a known'],
  ["--rule limit=3,widnow=1s", '"widnow" is not a field'],
  ["--rule limit=1,000,window=1s", "limit: It must be an integer"],
  ["--rule limit=3,window=1s,window=1m", "window is given twice"],
  ["--rule limit=3,window=1s --burst 4", "cannot be used with"],
  ["--policy api --anchor 2026-01-15", "a time and its offset"],
  ["--policy api --anchor 2026-02-30T00:00Z", "a time and its offset"],
])("refuses the flags %s", (flags, cause) => {
  const command = allowCommand()
    .exitOverride()
    .configureOutput({ writeErr: () => undefined })
    .action((_key, given) => void rulesOf(given));
  expect(() => command.parse(["k", ...flags.split(" ")], { from: "user" })).toThrow(cause);
});
