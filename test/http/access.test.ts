import { expect, it } from "vitest";
import { checkSettings, DEFAULT_SETTINGS } from "../../src/node/settings.js";
import { makeCertificate } from "../support/certificate.js";
import { run } from "../support/program.js";
import { tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { ALLOW, CHECK, httpNode } from "./support.js";

const RESET = "/weir.v1.RateLimiterService/Reset";
const STATUS = "/weir.v1.AdminService/GetStatus";
const LOG = { key: "k", policy: "api" };
const KEY = { "weir-key": "k" };

it("asks for the same tokens as the gRPC port", async () => {
  const [caller, admin] = ["caller-0123456789abcdef", "admin-0123456789abcdef"];
  const { get, post } = await httpNode({
    tokenFile: tempFile("tokens", caller),
    adminTokenFile: tempFile("admins", admin),
  });
  const as = (token: string) => ({ authorization: `Bearer ${token}`, host: "weir.example.test" });
  const refused = { status: 401, reason: "TOKEN_REQUIRED", headers: { "www-authenticate": "Bearer" } };
  expect(await post(ALLOW, CHECK)).toMatchObject(refused);
  expect(await post(ALLOW, CHECK, as("wrong"))).toMatchObject(refused);
  expect(await get("/check?policy=api", KEY)).toMatchObject(refused);
  expect((await get("/check?policy=api", { ...KEY, ...as(caller) })).status).toBe(200);
  expect((await post(ALLOW, CHECK, as(caller))).json.remaining).toBe("1");
  expect(await post(STATUS, {}, as(caller))).toMatchObject({ status: 403, reason: "ADMIN_TOKEN_REQUIRED" });
  expect((await post(STATUS, {}, as(admin))).status).toBe(200);
  expect((await get("/healthcheck")).status).toBe(200);
  expect(await post("/grpc.health.v1.Health/Check", { service: "s".repeat(20_000) })).toMatchObject(refused);
});

it("with no tokens, serves nothing that a web page can send", async () => {
  const { get, post } = await httpNode();
  await post(ALLOW, LOG);
  const rebound = { host: "page.test:8080" };
  for (const headers of [{ origin: "https://page.test" }, { origin: "null" }, rebound]) {
    for (const path of [RESET, STATUS]) {
      const reply = await post(path, LOG, headers);
      expect(reply).toMatchObject({ status: 401, json: { message: expect.stringContaining("web page") } });
      expect(reply.headers).not.toHaveProperty("access-control-allow-origin");
    }
  }
  for (const host of ["page.test", "127.0.0.1.page.test", "localhost.page.test", "page.test."]) {
    expect((await get("/check?policy=api", { ...KEY, host })).status).toBe(401);
  }
  expect((await get("/check?policy=api&key=k")).status).toBe(400);
  expect((await post(ALLOW, LOG)).json).toMatchObject({ allowed: true, remaining: "0" });

  for (const host of ["localhost:8080", "weir", "[::1]:8080", "[::ffff:127.0.0.1]"]) {
    const forwarded = { ...KEY, host, origin: "https://shop.test" };
    expect((await get("/check?policy=api", forwarded)).status).toBe(429);
  }
  expect((await get("/healthcheck", rebound)).status).toBe(200);
});

it("does not listen beyond loopback unless it is guarded", async () => {
  const settings = { ...DEFAULT_SETTINGS, httpListen: { host: "0.0.0.0", port: 8080 } };
  await expect(checkSettings(settings)).rejects.toThrow("anyone who can reach 0.0.0.0:8080");
  await expect(checkSettings({ ...settings, tokenFile: "tokens" })).resolves.toBeUndefined();
});

describeWith(["openssl", "curl"], "TLS", () => {
  it("serves only TLS, and only to the clients that the authority signed", async () => {
    const server = makeCertificate({ altNames: "IP:127.0.0.1" });
    const [client, stranger] = [makeCertificate(), makeCertificate()];
    const { httpAddress } = await httpNode({
      tlsCert: server.cert,
      tlsKey: server.key,
      tlsClientCa: client.cert,
    });
    const curl = async (scheme: string, as?: typeof client) => {
      const identity = as ? ["--cert", as.cert, "--key", as.key] : [];
      const url = `${scheme}://${httpAddress}/healthcheck`;
      return (await run(["curl", "-s", "--noproxy", "*", "--cacert", server.cert, ...identity, url])).stdout;
    };
    expect(await curl("https", client)).toBe("OK");
    expect([await curl("http"), await curl("https"), await curl("https", stranger)]).toEqual(["", "", ""]);
  });
});
