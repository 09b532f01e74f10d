import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, it, onTestFinished, vi } from "vitest";
import { WeirClient } from "weir-grpc/client";
import { inTurn } from "../../examples/recipes/fleet.js";
import { complete } from "../../examples/recipes/llm-gateway.js";
import { guardLogin } from "../../examples/recipes/login.js";
import { chargeCall, usagePage } from "../../examples/recipes/saas-quota.js";
import { admit } from "../../examples/recipes/user-and-tenant.js";
import { sharedWeir, times } from "../client/support.js";
import { deadAddress, listenOnLoopback } from "../support/ports.js";

const server = sharedWeir();

/** From the built package, as the recipes' own imports are. */
function connect(address = server.address, timeoutMs = 30_000) {
  const client = new WeirClient(address, { timeoutMs });
  onTestFinished(() => client.close());
  return client;
}

it("limits a user and a tenant, and charges neither for a refusal", async () => {
  const weir = connect();
  const http = createServer(async (request, response) => {
    if (await admit(weir, { userId: request.url!, tenantId: "acme" }, response)) response.end();
  });
  const port = await listenOnLoopback(http);
  onTestFinished(() => void http.close().closeAllConnections());
  const get = (user: string) => fetch(`http://127.0.0.1:${port}/${user}`);
  const admitted = async (user: string) =>
    (await Promise.all(times(15, () => get(user)))).filter(({ ok }) => ok).length;

  expect((await get("a")).headers.get("RateLimit")).toBe('"default";r=9;t=60');
  expect([await admitted("a"), await admitted("b"), await admitted("c")]).toEqual([9, 10, 5]);
  const { status, headers } = await get("d");
  expect([status, headers.get("RateLimit-Policy")]).toEqual([429, '"default";q=25;w=60']);
  expect(Number(headers.get("Retry-After"))).toBeGreaterThan(0);
});

it("keeps a monthly quota from the billing day, and shows it without spending any", async () => {
  const weir = connect();
  const customer = { id: "acme", monthlyCalls: 3, subscribedAt: new Date("2020-03-17T09:30:00Z") };
  await chargeCall(weir, customer);
  await usagePage(weir, customer);
  const [, unused] = await usagePage(weir, { ...customer, id: "new" });
  expect(unused!.resetsAt.toISOString()).toMatch(/-17T09:30:00.000Z$/);
  const [, monthly] = await usagePage(weir, customer);
  expect(monthly).toMatchObject({ name: "monthly", used: 1, limit: 3 });
  expect(monthly!.resetsAt.toISOString()).toMatch(/-17T09:30:00.000Z$/);
  const calls = await Promise.all(times(3, () => chargeCall(weir, customer)));
  expect(calls).toMatchObject([{ allowed: true }, { allowed: true }, { allowed: false, rule: "monthly" }]);
  expect(await chargeCall(weir, { ...customer, monthlyCalls: 10 })).toMatchObject({ remaining: 6 });
});

it("runs four completions at once, and charges the tokens that they used", async () => {
  const weir = connect();
  let finish!: (reply: { tokens: number }) => void;
  const reply = new Promise<{ tokens: number }>((resolve) => (finish = resolve));
  const running = times(4, () => complete(weir, "c", 20_000, () => reply));
  expect(await complete(weir, "c", 1, () => reply)).toMatchObject({ allowed: false, rule: "at-once" });
  finish({ tokens: 5000 });
  expect(await Promise.all(running)).toMatchObject(times(4, () => ({ result: { tokens: 5000 } })));
  expect(await complete(weir, "c", 70_001, () => reply)).toMatchObject({ allowed: false, rule: "tokens" });
  expect(await complete(weir, "c", 70_000, () => reply)).toMatchObject({ allowed: true });
});

it("charges only wrong passwords, and lets five guesses of a burst through", async () => {
  const weir = connect();
  const attempt = { accountId: "7", ip: "192.0.2.1" };
  for (let login = 0; login < 25; login++) {
    expect(await guardLogin(weir, attempt, async () => true)).toBe("ok");
  }
  const guess = vi.fn(async () => false);
  await Promise.all(times(50, () => guardLogin(weir, attempt, guess)));
  expect(guess).toHaveBeenCalledTimes(5);
  expect(await guardLogin(weir, attempt, async () => true)).toBe("try later");
  const [usage] = (await weir.inspect({ key: "login:account:7" })).logs;
  expect(usage).toMatchObject({ lockedOut: true });
  expect(usage!.retryAfterMs).toBeGreaterThan(900_000);
});

it("counts wrong passwords from one IPv6 network together", async () => {
  const weir = connect();
  const guess = (at: number, ip: string) =>
    guardLogin(weir, { accountId: `v6:${at}`, ip }, async () => false);
  const answers = await Promise.all(times(21, (at) => guess(at, `2001:db8:0:${at}::1`)));
  expect(answers).toEqual([...times(20, () => "wrong"), "try later"]);
  expect(await guess(22, "2001:db8:1::1")).toBe("wrong");
});

it("refuses logins and spending while Weir is down", async () => {
  const weir = connect(await deadAddress(), 50);
  expect(await guardLogin(weir, { accountId: "7", ip: "192.0.2.1" }, async () => true)).toBe("try later");
  expect(await complete(weir, "c", 1, async () => ({ tokens: 1 }))).toMatchObject({ allowed: false });
});

it("has a fleet take turns, in order of arrival", async () => {
  const fleet = times(3, () => connect());
  const startedAt = performance.now();
  const jobs: Promise<number>[] = [];
  for (let job = 0; job < 20; job++) {
    const weir = fleet[job % 3]!;
    jobs.push(inTurn(weir, async () => performance.now() - startedAt));
    await weir.hit({ key: "provider:geocoder" }); // Once this is answered, the job has arrived.
  }
  const waits = await Promise.all(jobs);
  expect(Math.min(...waits.slice(10))).toBeGreaterThan(Math.max(1000, ...waits.slice(0, 10)));
});

it("shows in the manual the code that ran", () => {
  const page = readFileSync("docs/recipes.md", "utf8");
  const shown = [...page.matchAll(/^```ts\n(.*?)^```$/gms)].map((match) => match[1]);
  const files = readdirSync("examples/recipes").filter((name) => name.endsWith(".ts"));
  expect(shown.sort()).toEqual(files.map((name) => readFileSync(`examples/recipes/${name}`, "utf8")).sort());
});
