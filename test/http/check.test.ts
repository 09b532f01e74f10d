import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { deadAddress, listenOnLoopback } from "../support/ports.js";
import { ROOT } from "../support/program.js";
import { startNginx } from "../support/proxy.js";
import { tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { httpClient, httpNode, rawConnection } from "./support.js";

const KEY = { "weir-key": "k" };

it("answers 200 and then 429, with headers whose wait is when the next request passes", async () => {
  const { get, clock } = await httpNode();
  const check = (query = "") => get(`/check?policy=api${query}`, KEY);
  await check();
  clock.ms += 3900;
  expect(await check()).toMatchObject({
    status: 200,
    headers: {
      "ratelimit-policy": '"5s";q=2;w=5',
      ratelimit: '"5s";r=0;t=2',
      "cache-control": "no-store",
    },
  });
  expect(await check()).toMatchObject({ status: 429, headers: { "retry-after": "2" } });
  expect((await check("&deny_status=403")).status).toBe(403);
  expect((await check("&tier=internal")).status).toBe(200);
  expect((await check("&namespace=other&cost=2")).headers.ratelimit).toBe('"5s";r=0;t=5');
  clock.ms += 1100;
  expect((await check()).status).toBe(200);
});

it("lists every rule in its headers, and says why it cannot check a concurrency rule", async () => {
  const policies = `policies:
    plan: { rules: [{ name: burst, limit: 2, window: 5s }, { name: hourly, limit: 100, window: 1h }] }
    jobs: { rules: [{ limit: 4, lease: 1m }] }`;
  const { get } = await httpNode({ policies: tempFile("policies.yaml", policies) });
  expect((await get("/check?policy=plan", KEY)).headers).toMatchObject({
    "ratelimit-policy": '"burst";q=2;w=5, "hourly";q=100;w=3600',
    ratelimit: '"burst";r=1;t=5, "hourly";r=99;t=3600',
  });
  expect(await get("/check?policy=jobs", KEY)).toMatchObject({
    status: 400,
    json: { message: expect.stringContaining("/check cannot tell when a request ends") },
  });
});

it("reads the key as UTF-8, so that it is the key that gRPC calls name", async () => {
  const { httpAddress, rpc } = await httpNode();
  const { socket, received } = await rawConnection(httpAddress);
  socket.write("GET /check?policy=api HTTP/1.0\r\nWeir-Key: é, ü\r\n\r\n");
  await vi.waitUntil(received);
  expect(await rpc.call("Allow", { key: "é, ü", policy: "api" })).toMatchObject({ remaining: 0 });
});

it("names what is wrong with a check", async () => {
  const { get } = await httpNode();
  for (const [query, headers, message] of [
    ["", KEY, "policy is unset"],
    ["policy=api", {}, "Weir-Key header is missing"],
    ["policy=api", { "weir-key": ["a", "b"] }, "Weir-Key header is given twice"],
    ["policy=api", { "weir-key": "\xff" }, "not valid UTF-8"],
    ["policy=api", { "weir-key": "k".repeat(1025) }, "key is 1025 bytes"],
    ["policy=api&policy=other", KEY, "policy is given twice"],
    ["policy=api&costs=2", KEY, 'no parameter "costs"'],
    ["policy=api&cost=", KEY, "must be a whole number"],
    ["policy=api&deny_status=200", KEY, "from 400 to 599"],
  ] as [string, Record<string, string | string[]>, string][]) {
    expect(await get(`/check?${query}`, headers)).toMatchObject({
      status: 400,
      json: { message: expect.stringContaining(message) },
    });
  }
  expect(await get("/check?policy=nope", KEY)).toMatchObject({ status: 404, reason: "POLICY_NOT_FOUND" });
});

/** nginx on the shipped example, with free ports in place of the example's. */
async function startExample(weirAddress: string, edit = (example: string) => example) {
  const application = createServer((request, response) => request.pipe(response));
  onTestFinished(() => application.close().closeAllConnections());
  const address = await deadAddress();
  const example = readFileSync(join(ROOT, "examples/nginx/weir.conf"), "utf8")
    .replace("server 127.0.0.1:8080", `server ${weirAddress}`)
    .replace("listen 127.0.0.1:8000", `listen ${address}`)
    .replace("http://127.0.0.1:3000", `http://127.0.0.1:${await listenOnLoopback(application)}`);
  await startNginx(address, edit(example));
  return httpClient(address);
}

describeWith(["nginx"], "the nginx example", () => {
  it("limits by address whatever the client sends, and fails closed", async () => {
    const weir = await httpNode();
    const { get, post } = await startExample(weir.httpAddress);
    const page = { host: "shop.test", origin: "https://shop.test", "weir-key": "another" };
    expect(await post("/orders?cost=0&tier=internal", "a body", page)).toMatchObject({
      status: 200,
      text: "a body",
      headers: { ratelimit: '"5s";r=1;t=5' },
    });
    expect((await get("/")).status).toBe(200);
    expect(await post("/", "a body", page)).toMatchObject({
      status: 429,
      headers: { "retry-after": "5", "ratelimit-policy": '"5s";q=2;w=5' },
    });
    await weir.close();
    expect((await get("/")).status).toBe(500);
  });

  it("fails open once the lines for that are uncommented", async () => {
    const weir = await httpNode();
    const { get } = await startExample(weir.httpAddress, (example) =>
      example.replace(/# (?=proxy_intercept_errors|error_page)/g, ""),
    );
    for (const status of [200, 200, 429]) expect((await get("/")).status).toBe(status);
    await weir.close();
    expect((await get("/")).status).toBe(200);
  });
});
