import { createServer } from "node:http";
import express, { type Request, type RequestHandler } from "express";
import { rateLimit, type Options } from "express-rate-limit";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { WeirStore } from "../../src/adapters/express-rate-limit.js";
import type { WeirClient } from "../../src/client/index.js";
import { listenOnLoopback } from "../support/ports.js";
import { startWeir, strandedClient, times } from "./weir.js";

const KEY = "127.0.0.1";
const BASE = { limit: 3, windowMs: 60_000 };

const newLogger = () => ({ error: vi.fn(), warn: vi.fn() });
const limiterOn = (client: WeirClient, options: Partial<Options> = {}, name = "api") =>
  rateLimit({ ...BASE, store: new WeirStore({ client, name }), ...options });

/** Serves an app whose route answers with the `status` in its query. */
async function serve(...middleware: RequestHandler[]) {
  const app = express().use(middleware, (request: Request, response: express.Response) => {
    response.sendStatus(Number(request.query.status ?? 200));
  });
  const server = createServer(app);
  const port = await listenOnLoopback(server);
  onTestFinished(() => void server.close().closeAllConnections());
  async function get(query = "") {
    const response = await fetch(`http://127.0.0.1:${port}/?${query}`);
    const headers = Object.fromEntries(
      [...response.headers].filter(([name]) => /ratelimit|retry/.test(name)),
    );
    return { status: response.status, headers, body: await response.text() };
  }
  return { get, status: async (query?: string) => (await get(query)).status };
}

describe("express-rate-limit on Weir", () => {
  it.each<[string, Partial<Options>]>([
    ["the defaults", {}],
    ["draft-6 headers", { standardHeaders: "draft-6", legacyHeaders: false }],
    ["draft-7 headers", { standardHeaders: "draft-7" }],
    ["draft-8 headers", { standardHeaders: "draft-8", identifier: "api" }],
    ["its own refusal", { statusCode: 503, message: "Later", retryAfter: 7 }],
    ["a limit of 0", { limit: 0, validate: { limit: false } }],
    ["a fractional limit", { limit: 2.5 }],
    ["no limit", { limit: Infinity }],
    ["a limit from the environment", { limit: "2" as never }],
    ["skip", { skip: (request) => request.query.status === "500" }],
    ["keyGenerator", { keyGenerator: (request) => String(request.query.status) }],
    ["an empty key", { keyGenerator: () => "" }],
    ["a long key", { keyGenerator: (request) => "k".repeat(2000) + String(request.query.status) }],
    ["a key that is not Unicode", { keyGenerator: () => "\ud800" }],
    ["a limit function", { limit: async (request) => (request.query.status ? 6 : 2) }],
    ["skipFailedRequests", { skipFailedRequests: true }],
    ["skipSuccessfulRequests", { skipSuccessfulRequests: true }],
    ["a limit function and refunds", { limit: () => 2, skipFailedRequests: true }],
    [
      "requestWasSuccessful",
      { skipSuccessfulRequests: true, requestWasSuccessful: (_, r) => r.statusCode !== 200 },
    ],
  ])("answers as the memory store does with %s", async (_, options) => {
    const { client, pass } = await startWeir();
    const logger = newLogger();
    const onWeir = await serve(limiterOn(client, { ...options, logger }));
    const inMemory = await serve(rateLimit({ ...BASE, ...options }));
    for (let window = 0; window < 2; window++, pass(60_000)) {
      for (const query of ["", "status=500", "", "status=500", "", "", "status=500", "", "status=500", ""]) {
        expect(await onWeir.get(query)).toEqual(await inMemory.get(query));
      }
    }
    expect([logger.error.mock.calls, logger.warn.mock.calls]).toEqual([[], []]);
  });

  it("slides its window, and says when the next request will pass", async () => {
    const { client, pass } = await startWeir();
    const app = await serve(limiterOn(client));
    await app.get();
    pass(50_000);
    expect(await times(2, app.status)).toEqual([200, 200]);
    pass(10_000);
    expect(await app.status()).toBe(200);
    expect(await app.get()).toMatchObject({ status: 429, headers: { "retry-after": "50" } });
    pass(50_000);
    expect(await app.status()).toBe(200);
  });

  it("refunds no refusal, however many race in two processes", async () => {
    const { client, otherClient, recorded } = await startWeir();
    const apps = await Promise.all(
      [client, otherClient()].map((c) => serve(limiterOn(c, { skipFailedRequests: true }))),
    );
    const race = () => Promise.all(Array.from({ length: 20 }, (_, index) => apps[index % 2]!.status()));
    expect((await times(3, race)).flat().filter((status) => status === 200)).toHaveLength(3);
    expect(await recorded(KEY)).toBe(3);
  });

  it("refunds a slow request although an older one expired meanwhile", async () => {
    const { client, pass } = await startWeir();
    const limiter = limiterOn(client, { skipFailedRequests: true });
    const app = await serve(limiter, (request, _, next) => (pass(request.query.status ? 2000 : 0), next()));
    await app.get();
    pass(59_000);
    await app.get("status=500");
    expect(await limiter.getKey(KEY)).toBeUndefined();
  });

  it("keeps limiters on one key apart by their names", async () => {
    const { client } = await startWeir();
    const logger = newLogger();
    const both = await serve(limiterOn(client, { logger }, "a"), limiterOn(client, { logger }, "b"));
    expect(await times(4, both.status)).toEqual([200, 200, 200, 429]);
    expect(await (await serve(limiterOn(client, {}, "c"))).status()).toBe(200);
    expect(await (await serve(limiterOn(client, {}, "b"))).status()).toBe(429);
    expect(logger.error).not.toHaveBeenCalled();
  });

  it("has getKey and resetKey", async () => {
    const { client } = await startWeir();
    const limiter = limiterOn(client);
    const app = await serve(limiter);
    expect(await limiter.getKey(KEY)).toBeUndefined();
    await times(2, app.get);
    expect(await limiter.getKey(KEY)).toEqual({ totalHits: 2, resetTime: new Date(Date.now() + 60_000) });
    await times(2, app.get);
    await limiter.resetKey(KEY);
    expect(await times(4, app.status)).toEqual([200, 200, 200, 429]);
  });

  it("makes one call for each request, and stores nothing for a refusal", async () => {
    const { client, recorded } = await startWeir();
    const app = await serve(limiterOn(client, { skipFailedRequests: true }));
    const [allow, refund] = [vi.spyOn(client, "allow"), vi.spyOn(client, "refund")];
    await times(20, app.get);
    expect([allow.mock.calls.length, refund.mock.calls.length, await recorded(KEY)]).toEqual([20, 0, 3]);
  });

  it("stops counting for a limit function at maxLimit, refuses there, and warns once", async () => {
    const { client, recorded } = await startWeir();
    const logger = newLogger();
    const store = new WeirStore({ client, name: "api", maxLimit: 2 });
    const app = await serve(rateLimit({ limit: () => 100, store, logger }));
    expect(await times(5, app.status)).toEqual([200, 200, 429, 429, 429]);
    expect(await recorded(KEY)).toBe(2);
    expect(logger.warn.mock.calls.map(String)).toEqual([expect.stringContaining("maxLimit of 2")]);
  });

  it.each(["reject", "allow", "refuse"] as const)(
    "leaves an outage to passOnStoreError, under %s",
    async (onOutage) => {
      const client = await strandedClient(onOutage);
      const logger = newLogger();
      expect(await (await serve(limiterOn(client))).status()).toBe(500);
      expect(await (await serve(limiterOn(client, { passOnStoreError: true, logger }))).status()).toBe(200);
      expect(logger.error).toHaveBeenCalledOnce();
    },
  );

  it.each([
    [{ windowMs: 0 }, "windowMs must be"],
    [{ windowMs: Infinity }, "windowMs must be"],
    [{ limit: NaN }, "limit must be"],
  ])("reports %o at once, and fails each request", async (options, message) => {
    const { client } = await startWeir();
    const logger = newLogger();
    const limiter = limiterOn(client, { ...options, logger });
    expect(String(logger.error.mock.calls[0])).toContain(message);
    expect(await (await serve(limiter)).status()).toBe(500);
  });

  it("rejects wrong options, resetAll, and a store that two limiters share", async () => {
    const { client } = await startWeir();
    expect(() => new WeirStore({ client } as never)).toThrow("name is required");
    expect(() => new WeirStore({ name: "api" } as never)).toThrow("client must be a WeirClient");
    expect(() => new WeirStore({ client, prefix: "api" } as never)).toThrow('"prefix" is not a field');
    const store = new WeirStore({ client, name: "api" });
    await expect(store.resetAll()).rejects.toThrow("use resetKey");
    for (const limit of [1, 2]) rateLimit({ limit, store, logger: newLogger() });
    await expect(store.increment(KEY)).rejects.toThrow("make one for each");
  });
});
