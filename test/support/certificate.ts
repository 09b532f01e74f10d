import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { tempDir } from "./temp.js";

export type Certificate = ReturnType<typeof makeCertificate>;

const REQUEST = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split(" ");

/** With no issuer it signs itself, and serves as authority, server and client. Needs openssl. */
export function makeCertificate({
  name = "weir.test",
  altNames = `DNS:${name}`,
  issuer,
}: { name?: string; altNames?: string; issuer?: { cert: string; key: string } } = {}) {
  const directory = tempDir();
  const [cert, key] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const names = ["-subj", `/CN=${name}`, "-addext", `subjectAltName=${altNames}`];
  const signing = issuer
    ? ["-CA", issuer.cert, "-CAkey", issuer.key, "-addext", "basicConstraints=CA:FALSE"]
    : [];
  execFileSync("openssl", [...REQUEST, ...names, ...signing, "-out", cert, "-keyout", key], {
    stdio: "pipe",
  });
  const as = (flag: string) => [`--${flag}-cert`, cert, `--${flag}-key`, key];
  const pem = { ca: readFileSync(cert), cert: readFileSync(cert), key: readFileSync(key), serverName: name };
  return { cert, key, pem, as, serveArgs: as("tls") };
}
