import rateLimit, { type RateLimitOptions, type RateLimitPluginOptions } from "@fastify/rate-limit";
import Fastify, { type FastifyInstance } from "fastify";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { weirStore } from "../../src/adapters/fastify-rate-limit.js";
import type { WeirClient } from "../../src/client/index.js";
import { startWeir, strandedClient, times } from "./weir.js";

const KEY = "127.0.0.1";
const ok = async () => "ok";
const limited = (rateLimit: RateLimitOptions | false) => ({ config: { rateLimit } });

/** An app with the routes `/` and `/other`. With no client it has the plugin's own store. */
async function serve(
  client: WeirClient | undefined,
  options: RateLimitPluginOptions = {},
  addRoutes?: (app: FastifyInstance) => unknown,
) {
  const app = Fastify();
  onTestFinished(() => app.close());
  const store = client && weirStore({ client, name: "shop" });
  await app.register(rateLimit, { max: 2, timeWindow: "1 minute", store, ...options });
  app.get("/", ok).get("/other", ok);
  addRoutes?.(app);
  async function get(url = "/") {
    const { statusCode: status, headers, body } = await app.inject(url);
    return { status, headers: { ...headers, date: undefined } as typeof headers, body };
  }
  return {
    get,
    status: async (url?: string) => (await get(url)).status,
    retryAfter: async () => Number((await get()).headers["retry-after"] ?? 0),
  };
}

/** Sends the same requests to an app on Weir and to one in memory. A number lets that much time pass. */
async function compare(
  steps: (string | number)[],
  options: RateLimitPluginOptions,
  addRoutes?: (app: FastifyInstance) => unknown,
) {
  const { client, pass } = await startWeir();
  const [onWeir, inMemory] = [
    await serve(client, options, addRoutes),
    await serve(undefined, options, addRoutes),
  ];
  for (const [index, step] of steps.entries()) {
    if (typeof step === "number") pass(step);
    else expect(await onWeir.get(step), `step ${index}`).toEqual(await inMemory.get(step));
  }
}

const repeat = (count: number, ...steps: (string | number)[]) =>
  Array.from({ length: count }, () => steps).flat();

describe("@fastify/rate-limit on Weir", () => {
  it.each<[string, RateLimitPluginOptions]>([
    ["the defaults", {}],
    ["enableDraftSpec", { enableDraftSpec: true }],
    ["a max of 0", { max: 0 }],
    ["a max function", { max: async (_, key) => (key === "/" ? 1 : 3), keyGenerator: ({ url }) => url }],
    ["a timeWindow function", { timeWindow: async () => 30_000 }],
    ["a number for a key", { keyGenerator: () => 7 }],
    ["a long key", { keyGenerator: ({ url }) => "k".repeat(2000) + url, skipOnError: true }],
    ["allowList", { allowList: ({ url }) => url === "/other" }],
    ["another hook", { hook: "preHandler" }],
    ["a ban of 0", { ban: 0 }],
    ["a ban of 2", { ban: 2 }],
    ["continueExceeding", { continueExceeding: true }],
    ["continueExceeding and a ban", { continueExceeding: true, ban: 1 }],
    ["continueExceeding over exponentialBackoff", { continueExceeding: true, exponentialBackoff: true }],
  ])("answers as the memory store does with %s", async (_, options) => {
    const burst = repeat(4, "/", "/other");
    await compare([...burst, 60_000, ...burst], options);
  });

  it("keeps each route's own limit apart, as the memory store does", async () => {
    const urls = ["/", "/a", "/b", "/v2/a", "/free", "/ban", "/hook1", "/hook2", "/missing"];
    await compare(repeat(4, ...urls), { max: 3 }, (app) => {
      app.get("/a", limited({ max: 1 }), ok).get("/b", limited({ max: 1 }), ok);
      app.register(async (scope) => void scope.get("/a", limited({ max: 1 }), ok), { prefix: "/v2" });
      app.get("/free", limited(false), ok).get("/ban", limited({ max: 1, ban: 1 }), ok);
      for (const url of ["/hook1", "/hook2"]) {
        app.get(url, { ...limited(false), preHandler: app.rateLimit({ max: 2 }) }, ok);
      }
      app.setNotFoundHandler({ preHandler: app.rateLimit() }, ok);
    });
  });

  it.each([{}, { ban: 1 }, { continueExceeding: true }])(
    "peeks and refunds for createRateLimit as the memory store does, with %o",
    async (options) => {
      const [charge, peek, refund] = ["/charge", "/peek", "/refund"];
      const steps = [peek, refund, charge, peek, refund, charge, charge, peek, refund, charge, charge, peek];
      await compare(steps, { global: false, ...options }, (app) => {
        const check = app.createRateLimit({ max: 2 });
        const shown = async (...args: Parameters<typeof check>) => {
          const result = await check(...args);
          return result.isAllowed || [result.remaining, result.isExceeded, result.isBanned];
        };
        app.get(charge, (request) => shown(request));
        app.get(peek, (request) => shown(request, { increment: false }));
        app.get(refund, (request) => shown(request, { refund: true }));
      });
    },
  );

  it("gives nothing back for a request that it refused", async () => {
    const { client } = await startWeir();
    const app = await serve(client, { global: false }, (app) =>
      app.get("/undo", async (request) => {
        const check = app.createRateLimit({ max: 1 });
        const result = await check(request);
        const isRefused = !result.isAllowed && result.isExceeded;
        if (isRefused) await check(request, { refund: true });
        return isRefused;
      }),
    );
    expect(await times(4, async () => (await app.get("/undo")).body)).toEqual([
      "false",
      "true",
      "true",
      "true",
    ]);
  });

  it("holds a key until it has been quiet for a window, with continueExceeding", async () => {
    await compare(["/", "/", ...repeat(4, 59_000, "/"), 60_000, "/", "/", "/"], { continueExceeding: true });
  });

  it("doubles the wait with each refusal and enforces it, with exponentialBackoff", async () => {
    const { client, pass } = await startWeir();
    const app = await serve(client, { exponentialBackoff: true });
    expect(await times(5, app.retryAfter)).toEqual([0, 0, 60, 120, 240]);
    pass(100_000);
    expect(await app.retryAfter()).toBe(480);
    pass(480_000);
    expect(await times(3, app.retryAfter)).toEqual([0, 0, 60]);
    expect((await times(30, app.retryAfter)).at(-1)).toBe(366 * 24 * 3600);
  });

  it("shares a limit within a group of routes, and not between a route's constraints", async () => {
    const { client } = await startWeir();
    const app = await serve(client, {}, (app) => {
      for (const url of ["/send", "/resend"]) app.get(url, limited({ max: 1, groupId: "OTP" }), ok);
    });
    expect([await app.status("/send"), await app.status("/resend")]).toEqual([200, 429]);
    for (const host of [/localhost/, /local/]) {
      const other = await serve(client, {}, (app) =>
        app.get("/h", { ...limited({ max: 1 }), constraints: { host } }, ok),
      );
      expect(await times(2, () => other.status("/h"))).toEqual([200, 429]);
    }
  });

  it("shares counts and bans between processes", async () => {
    const { client, otherClient } = await startWeir();
    const apps = [await serve(client, { ban: 2 }), await serve(otherClient(), { ban: 2 })];
    let turn = 0;
    expect(await times(6, () => apps[turn++ % 2]!.status())).toEqual([200, 200, 429, 429, 403, 403]);
  });

  it("spends one call and no memory on each request of a banned flood", async () => {
    const { client, recorded, pass } = await startWeir();
    const app = await serve(client, { ban: 2 });
    await times(5, app.get);
    const allow = vi.spyOn(client, "allow");
    expect(new Set(await times(30, () => (pass(1), app.status())))).toEqual(new Set([403]));
    expect([allow.mock.calls.length, await recorded(KEY)]).toEqual([30, 5]);
  });

  it.each(["reject", "allow", "refuse"] as const)(
    "leaves an outage to skipOnError, under %s",
    async (onOutage) => {
      const client = await strandedClient(onOutage);
      expect(await (await serve(client)).status()).toBe(500);
      expect(await (await serve(client, { skipOnError: true })).status()).toBe(200);
    },
  );

  it("rejects a wrong window as soon as it is known", async () => {
    const { client } = await startWeir();
    expect(() => weirStore({ client } as never)).toThrow("name is required");
    await expect(serve(client, { timeWindow: "2 years" })).rejects.toThrow("timeWindow must be");
    await expect(serve(client, {}, (app) => app.get("/a", limited({ timeWindow: 0 }), ok))).rejects.toThrow(
      "timeWindow must be",
    );
    const app = await serve(client, { timeWindow: () => -1 });
    expect(await app.get()).toMatchObject({
      status: 500,
      body: expect.stringContaining("timeWindow must be"),
    });
  });
});
