import { credentials } from "@grpc/grpc-js";
import { copyFileSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { makeCertificate, type Certificate } from "../support/certificate.js";
import { connectForTest } from "../support/rpc.js";
import { describeWith } from "../support/tools.js";
import { runWeir, weirForTest } from "../support/weir-process.js";

const serve = ({ cert, key }: Certificate, ...args: string[]) =>
  weirForTest(["--ephemeral", "--tls-cert", cert, "--tls-key", key, ...args]);

function secure(address: string, server: Certificate, client?: Certificate) {
  const tls = credentials.createSsl(
    readFileSync(server.cert),
    client && readFileSync(client.key),
    client && readFileSync(client.cert),
  );
  return connectForTest(address, { tls, channel: { "grpc.ssl_target_name_override": "weir.test" } });
}

const HIT = ["Hit", { key: "k" }] as const;

describeWith(["openssl"], "TLS", () => {
  it("serves TLS and nothing else", async () => {
    const server = makeCertificate();
    const weir = await serve(server);
    await expect(connectForTest(weir.address).call(...HIT)).rejects.toMatchObject({ code: 14 });
    expect(await secure(weir.address, server).call(...HIT)).toMatchObject({ hits: 1 });
    expect(await weir.stop()).toMatchObject({ code: 0, stderr: "" });
  });

  it("with a client authority, serves only the clients that it signed", async () => {
    const [server, client, stranger] = [makeCertificate(), makeCertificate(), makeCertificate()];
    const { address } = await serve(server, "--tls-client-ca", client.cert);
    await expect(secure(address, server).call(...HIT)).rejects.toMatchObject({ code: 14 });
    await expect(secure(address, server, stranger).call(...HIT)).rejects.toMatchObject({ code: 14 });
    expect(await secure(address, server, client).call(...HIT)).toMatchObject({ hits: 1 });
  });

  it("takes a new certificate once its key is there too, and keeps open connections", async () => {
    const [live, next] = [makeCertificate(), makeCertificate()];
    const weir = await serve(live);
    const [before, between] = [secure(weir.address, live), secure(weir.address, live)];
    await before.call(...HIT);
    copyFileSync(next.cert, live.cert);
    await weir.waitForLog(/could not reload the TLS certificate/);
    await between.call(...HIT);
    copyFileSync(next.key, live.key);
    await weir.waitForLog(/^reloaded the TLS certificate/);
    await secure(weir.address, next).call(...HIT);
    expect(await before.call(...HIT)).toMatchObject({ hits: 4 });
  });

  it("does not start with a key that is not the certificate's", async () => {
    const [{ cert }, { key }] = [makeCertificate(), makeCertificate()];
    expect(await runWeir(["serve", "--ephemeral", "--tls-cert", cert, "--tls-key", key])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`${cert} and ${key} are not a PEM certificate and its key`),
    });
  });
});
