import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { frame, framed, rawConnection } from "../support/raw-grpc.js";
import { connectForTest, type Rpc } from "../support/rpc.js";
import { tempFile } from "../support/temp.js";
import { runWeir, weirForTest } from "../support/weir-process.js";

const REFLECTION = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";

const codeOf = (rpc: Rpc, name: string, request = {}) =>
  rpc.call(name, request).then(
    () => 0,
    ({ code }) => code,
  );

/** The status codes of a caller's RPC, an admin's, and a health check. */
async function codesWith(address: string, token?: string) {
  const rpc = connectForTest(address, { token });
  return [await codeOf(rpc, "Hit", { key: "k" }), await codeOf(rpc, "GetStatus"), await codeOf(rpc, "Check")];
}

it("tells callers, admins and strangers apart, and logs no token", async () => {
  const callers = tempFile("callers", "\ufeff# Billing\r\n secret-one \r\n\r\nsecret-two");
  const weir = await weirForTest([
    "--ephemeral",
    "--log-level",
    "debug",
    "--token-file",
    callers,
    "--admin-token-file",
    tempFile("admins", "secret-admin\n"),
  ]);
  const tokens = ["secret-one", "secret-two", "secret-admin", "secret-on", "secret-one1", "#", "", undefined];
  expect(await Promise.all(tokens.map((token) => codesWith(weir.address, token)))).toEqual([
    [0, 7, 0],
    [0, 7, 0],
    [0, 0, 0],
    ...Array(5).fill([16, 16, 0]),
  ]);

  const { send } = await rawConnection(weir.address);
  expect(await send("HitStream", framed("HitStream", { requests: [{ key: "k" }] }))).toBe(16);
  expect(await send(REFLECTION, Buffer.alloc(0))).toBe(16);
  expect(await send("Hit", framed("Hit", { key: "k" }), { authorization: "bearer  secret-one" })).toBe(0);
  expect(
    await connectForTest(weir.address, { token: "secret-one" }).call("GetHits", { key: "k" }),
  ).toMatchObject({ hits: 4 });
  expect(JSON.stringify(await weir.stop())).not.toContain("secret-");
});

it("closes AdminService as soon as there are tokens of either kind", async () => {
  const file = tempFile("tokens", "secret");
  expect(
    await codesWith((await weirForTest(["--ephemeral", "--token-file", file])).address, "secret"),
  ).toEqual([0, 7, 0]);
  expect(await codesWith((await weirForTest(["--ephemeral", "--admin-token-file", file])).address)).toEqual([
    0, 16, 0,
  ]);
});

it("reloads tokens, ends the streams of one that is gone, and keeps the last good file", async () => {
  const file = tempFile("tokens", "secret-old");
  const weir = await weirForTest(["--ephemeral", "--token-file", file]);
  const { call, status } = connectForTest(weir.address, { token: "secret-old" }).stream("HitStream");
  call.write({});
  await once(call, "data");
  const listServices = frame(Buffer.from([0x3a, 0x00]));
  const reflection = (await rawConnection(weir.address)).open(REFLECTION, {
    authorization: "Bearer secret-old",
  });
  reflection.stream.write(listServices);
  await once(reflection.stream, "data");

  writeFileSync(file, "secret-new");
  await weir.waitForLog(/reloaded the token file/);
  call.write({});
  expect(await status).toMatchObject({ code: 16 });
  reflection.stream.resume().write(listServices);
  expect(await reflection.code).toBe(16);

  writeFileSync(file, "Bearer secret-typo");
  expect(await weir.waitForLog(/could not reload/)).toMatchObject({
    cause: expect.stringContaining(`${file}:1`),
  });
  expect([(await codesWith(weir.address, "secret-new"))[0], (await codesWith(weir.address))[0]]).toEqual([
    0, 16,
  ]);
  expect(weir.output.stdout).not.toContain("secret-");
});

it("does not start with an empty token file", async () => {
  expect(
    await runWeir(["serve", "--ephemeral", "--token-file", tempFile("tokens", "# none\n")]),
  ).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("holds no token"),
  });
});

it.each(["0.0.0.0:0", "[::]:0"])(
  "does not listen on %s unguarded, even with an admin token",
  async (address) => {
    expect(
      await runWeir(["serve", "--ephemeral", "--listen", address, "--admin-token-file", tempFile("t", "t")]),
    ).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/--token-file or --tls-client-ca, or else --allow-unauthenticated/),
    });
  },
);
