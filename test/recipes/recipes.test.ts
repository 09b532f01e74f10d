import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, it, onTestFinished, vi } from "vitest";
import { WeirClient } from "weir-grpc/client";
import { inTurn } from "../../examples/recipes/fleet.js";
import { guardLogin } from "../../examples/recipes/login.js";
import { withinBudget } from "../../examples/recipes/token-budget.js";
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

it("settles a token budget to what was used", async () => {
  const weir = connect();
  const spend = (estimate: number, tokens: number) =>
    withinBudget(weir, "c", estimate, async () => ({ tokens }));
  const used = async () => (await weir.inspect({ key: "tokens:c" })).logs[0]!.used;
  await spend(90_000, 20_000);
  expect(await used()).toBe(20_000);
  expect(await spend(80_001, 1)).toBeUndefined();
  expect(await spend(80_000, 95_000)).toEqual({ tokens: 95_000 });
  expect(await used()).toBe(115_000);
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
});

it("refuses logins and spending while Weir is down", async () => {
  const weir = connect(await deadAddress(), 50);
  expect(await guardLogin(weir, { accountId: "7", ip: "192.0.2.1" }, async () => true)).toBe("try later");
  expect(await withinBudget(weir, "c", 1, async () => ({ tokens: 1 }))).toBeUndefined();
});

it("has a fleet take turns", async () => {
  const fleet = times(3, () => connect());
  const startedAt = performance.now();
  const waits = await Promise.all(
    times(25, (job) => inTurn(fleet[job % 3]!, async () => performance.now() - startedAt)),
  );
  expect(waits.filter((ms) => ms < 1000).length).toBeLessThanOrEqual(10);
  expect(waits.filter((ms) => ms < 2000).length).toBeLessThanOrEqual(20);
});

it("shows in the manual the code that ran", () => {
  const page = readFileSync("docs/recipes.md", "utf8");
  const shown = [...page.matchAll(/^```ts\n(.*?)^```$/gms)].map((match) => match[1]);
  const files = readdirSync("examples/recipes").filter((name) => name.endsWith(".ts"));
  expect(shown.sort()).toEqual(files.map((name) => readFileSync(`examples/recipes/${name}`, "utf8")).sort());
});
