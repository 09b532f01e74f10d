import { describe, expect, it } from "vitest";
import { frontForTest, STUCK_OWNER, times } from "../client/support.js";
import { makeCertificate } from "../support/certificate.js";
import { deadAddress } from "../support/ports.js";
import { tempFile } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { runWeir, spawnWeir, weirForTest } from "../support/weir-process.js";
import { commandWith, failed, said, setUp } from "./support.js";

it("counts hits", async () => {
  const { weir } = await setUp();
  expect(await weir("hit page --count 2 --timestamp-seconds 1")).toEqual(said("2"));
  expect(await weir("hit page --timestamp-seconds 300 --json")).toEqual(
    said('{"hits":3,"timestampSeconds":300,"replayed":false}'),
  );
  expect(await weir("hits page --timestamp-seconds 301")).toEqual(said("1"));
  expect(await weir("hits page --timestamp-seconds 301 --window 3s --per-second")).toEqual(said("0\n1\n0"));
  expect(await weir("hits page --timestamp-seconds 300 --step 100s")).toEqual(said("2\n0\n1"));
  expect(await weir("reset page --hits")).toEqual(said("cleared the hit counter"));
});

describe("weir allow", () => {
  it("exits 0 when allowed and 1 when refused", async () => {
    const { weir } = await setUp();
    const allow = (rest: string) => weir(`allow k --limit 3 --window 90s ${rest}`);
    expect(await allow("--timestamp-ms 0 --peek")).toEqual(said("allowed: 3 left of 3 per 1m30s"));
    expect(await allow("--timestamp-ms 0 --cost 3")).toEqual(said("allowed: 0 left of 3 per 1m30s"));
    expect(await allow("--timestamp-ms 40001")).toEqual(
      said("refused: 0 left of 3 per 1m30s; retry in 50s", 1),
    );
    expect(await allow("--cost 4 -n other")).toEqual(
      said("refused: the cost can never fit in 3 per 1m30s", 1),
    );
    expect(await weir("allow --policy api --wait -- --help")).toEqual(said("allowed: 0 left of 1 per 1h"));
    expect(await weir("allow k --policy api --tier internal")).toEqual(said("allowed: unlimited"));
  });

  it("keeps its exit status when nobody reads its output", async () => {
    const { address } = await setUp();
    const run = spawnWeir(["allow", "k", "--policy", "api", "--address", address, "--timeout", "30s"]);
    run.child.stdout.destroy();
    expect(await run.exited).toMatchObject({ code: 0, stderr: "" });
  });

  it("exits 2 on every error, naming the cause", async () => {
    const { weir } = await setUp();
    const causes = {
      allow: "missing required argument",
      alow: "unknown command",
      "allow k --limt 3": "unknown option",
      "allow k": "give --limit and --window",
      "allow k --period day": "limit is missing",
      "allow k --limit 3 --window 10": "has no unit",
      "allow k --limit 3 --window 1s --policy api": "cannot be used with",
      "allow k --policy nope": '"nope"',
      "allow k --policy api --token-file /no/such/file": "/no/such/file",
      "allow k --policy api --address http://localhost": "is not HOST:PORT",
      [`allow k --policy api --timeout 100ms --address ${await deadAddress()}`]: "cannot reach Weir",
    };
    for (const [line, cause] of Object.entries(causes)) {
      expect(await weir(line), line).toEqual(failed(cause));
    }
  });
});

it("shows why a key is throttled, and clears it from the key alone", async () => {
  const { weir, client } = await setUp();
  const at = { key: "acme", timestampMs: 0 };
  await client.allowAll([
    { ...at, policy: "api" },
    { ...at, limit: 5, windowMs: 10_000 },
  ]);
  await client.allow({ key: "other", policy: "api" });
  await client.hit({ key: "acme", count: 1200 });
  expect(await weir("inspect acme")).toEqual(
    said(`POLICY  RULE  USED  LIMIT  WINDOW  STATE
api     1h       1      1  1h      throttled for 1h
-       10s      1      5  10s     ok
hits in five minutes: 1,200`),
  );
  expect(await weir("reset acme -n wrong")).toEqual(said("nothing to clear for acme in namespace wrong"));
  expect(await weir("reset acme")).toEqual(said("cleared policy api\ncleared the 10s window"));
  expect(await client.inspect({ key: "acme" })).toMatchObject({ logs: [], counter: { hits: 1200 } });
  expect(await weir("reset other --policy api --json")).toEqual(said('{"cleared":[{"policy":"api"}]}'));
});

it("clears a key with more logs than Inspect lists", async () => {
  const { weir, client } = await setUp();
  await Promise.all(
    times(1010, (index) => client.allow({ key: "k", limit: 1, windowMs: 3_600_000 + index })),
  );
  expect(JSON.parse((await weir("reset k --json")).stdout).cleared).toHaveLength(1010);
});

it("shows the status, and the busiest keys with nothing that a terminal would act on", async () => {
  const { weir, client, address } = await setUp();
  const key = "\x1b[2J\x9b\u202e\n\u{e0001}";
  await client.hit({ key, namespace: key });
  await client.allow({ key, policy: "api" });
  expect((await weir("status")).stdout).toMatch(
    new RegExp(`policies: api, plan\n\nNODE.*\n${address} .* 2 .* 0-15\n$`),
  );
  const [text, json] = [(await weir("top")).stdout, (await weir("top --json")).stdout];
  expect(text).toContain("throttled for");
  expect(text + json).not.toMatch(/(?!\n)\p{C}/u);
  expect(JSON.parse(json)).toMatchObject({ counters: [{ key }], logs: [{ key }], status: { keys: 2 } });
});

it("ranks the keys with a prefix, over another window", async () => {
  const { weir, client } = await setUp();
  await client.hit({ key: "page:a", count: 7 });
  await client.hit({ key: "other" });
  await client.allow({ key: "page:b", rules: [{ name: "monthly", limit: 5, period: "month" }] });
  const { stdout } = await weir("top --prefix page: --window 1m");
  expect(stdout).toMatch(/LAST 1m\npage:a +7 .*\n\nLIMITED.*\npage:b +- +monthly +1 +5 +month +ok\n$/);
});

it("says that a server out of reach is unhealthy", async () => {
  const result = await runWeir(["health", "--timeout", "100ms", "--address", await deadAddress()]);
  expect(result).toMatchObject({ code: 1, stdout: expect.stringMatching(/^UNREACHABLE/) });
});

it("says that a node is not serving, and prefers one that is", async () => {
  const { address: notServing } = await frontForTest(STUCK_OWNER, { isServing: false });
  const { weir, address } = await setUp();
  expect(await weir(`health --address ${notServing}`)).toEqual(said("NOT_SERVING", 1));
  expect(await weir(`health --address ${notServing},${address}`)).toEqual(said("SERVING"));
});

describeWith(["openssl"], "over TLS", () => {
  it("checks a certificate against an IP address, with no warning", async () => {
    const { cert, serveArgs } = makeCertificate({ altNames: "IP:127.0.0.1" });
    const { address } = await weirForTest(["--ephemeral", ...serveArgs]);
    expect(await commandWith({ WEIR_ADDRESS: address })(`health --tls-ca ${cert}`)).toEqual(said("SERVING"));
  });

  it("reaches the server from its own environment, and from flags", async () => {
    const { cert, key } = makeCertificate();
    const env = {
      WEIR_TOKEN_FILE: tempFile("tokens", "\ufeff# callers\r\ncaller\r\n"),
      WEIR_ADMIN_TOKEN_FILE: tempFile("admins", "admin"),
      WEIR_TLS_CERT: cert,
      WEIR_TLS_KEY: key,
      WEIR_TLS_CLIENT_CA: cert,
    };
    const { address } = await weirForTest(["--ephemeral"], { env });
    const beside = commandWith({ ...env, WEIR_LISTEN: address.replace("127.0.0.1", "0.0.0.0") });
    expect(await beside("health")).toEqual(said("SERVING"));
    expect(await beside("hit k")).toEqual(said("1"));
    expect(await beside("inspect k")).toEqual(said("hits in five minutes: 1"));

    const tls = `--tls-ca ${cert} --tls-server-name weir.test --tls-client-cert ${cert} --tls-client-key ${key}`;
    const afar = commandWith({ WEIR_ADDRESS: address, WEIR_TOKEN: "wrong" });
    expect(await afar(`hit k ${tls}`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("WEIR_TOKEN"),
    });
    expect(await afar(`hit --tls k ${tls} --token-file ${env.WEIR_TOKEN_FILE}`)).toEqual(said("2"));
  });
});
