import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { WeirClient, type ClientOptions } from "../../src/client/index.js";
import { tempDir } from "../support/temp.js";
import { startWeir } from "../support/weir-process.js";

/** A client that is patient enough for a loaded machine, and is closed when the test ends. */
export function clientForTest(address: string | string[], options: ClientOptions = {}) {
  const client = new WeirClient(address, { timeoutMs: 30_000, ...options });
  onTestFinished(() => client.close());
  return client;
}

/** One server for all of a file's tests. */
export function sharedWeir(args: string[] = []) {
  const shared = { address: "" };
  let weir: Awaited<ReturnType<typeof startWeir>>;
  beforeAll(async () => {
    weir = await startWeir(["--ephemeral", ...args]);
    shared.address = weir.address;
  });
  afterAll(async () => void (await weir.stop("SIGKILL")));
  return shared;
}

/** A loopback address where nothing listens. */
export async function deadAddress() {
  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return `127.0.0.1:${port}`;
}

export const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, index) => make(index));

/** A self-signed certificate that serves as authority, server and client. Needs openssl. */
export function makeCertificate(name = "DNS:weir.test") {
  const directory = tempDir();
  const [cert, key] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=weir.test";
  const names = ["-addext", `subjectAltName=${name}`];
  execFileSync("openssl", [...request.split(" "), ...names, "-out", cert, "-keyout", key], { stdio: "pipe" });
  const pem = {
    ca: readFileSync(cert),
    cert: readFileSync(cert),
    key: readFileSync(key),
    serverName: "weir.test",
  };
  return { cert, key, pem, serveArgs: ["--tls-cert", cert, "--tls-key", key] };
}
