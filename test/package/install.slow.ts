import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import ts from "typescript";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { copyCheckout, USER_ENV } from "../support/checkout.js";
import { deadAddress } from "../support/ports.js";
import { mustRun, ROOT } from "../support/program.js";
import { connectForTest } from "../support/rpc.js";
import { makeTempDir } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { serving } from "./serving.js";

const { version, dependencies, devDependencies, peerDependencies } = JSON.parse(
  readFileSync(join(ROOT, "package.json"), "utf8"),
);
const SERVE_FLAGS = ["--listen", "127.0.0.1:0", "--ephemeral"];

/** A user's program. Each expected error shows that a type is more than `any`. */
const PROGRAM = `
import { HitCounter, RateLimiter } from "weir-grpc";
import { WeirClient } from "weir-grpc/client";
import { openWeir } from "weir-grpc/server";

const counter = new HitCounter();
counter.hit(1);
const limiter = new RateLimiter(1, 10);
const client = new WeirClient(process.argv[2]!);
const { allowed } = await client.allow({ key: "user", limit: 1, windowMs: 1000 });
await client.close();
console.log(counter.getHits(300), limiter.allow(1), limiter.allow(2), allowed);

export function misuse() {
  // @ts-expect-error
  openWeir({ maxMemory: "1GiB" });
  // @ts-expect-error
  limiter.allow("now");
  // @ts-expect-error
  client.allow({ key: 7, limit: 1, windowMs: 1000 });
}
`;

const COMMONJS_PROGRAM = `
import { HitCounter } from "weir-grpc";
import { WeirClient } from "weir-grpc/client";

export async function hit(address: string) {
  const client = new WeirClient(address);
  const { hits } = await client.hit({ key: "page" });
  await client.close();
  return [hits, new HitCounter().getHits(0)];
}
`;

const ADAPTERS = ["./express-rate-limit", "./fastify-rate-limit", "./rate-limiter-flexible"];

/** It is compiled both as a module and as CommonJS. Each limiter admits one request, and refuses the next. */
const ADAPTERS_PROGRAM = `
import fastifyRateLimit from "@fastify/rate-limit";
import { rateLimit } from "express-rate-limit";
import Fastify from "fastify";
import { RateLimiterRes, RateLimiterUnion } from "rate-limiter-flexible";
import { WeirClient } from "weir-grpc/client";
import { WeirStore } from "weir-grpc/express-rate-limit";
import { weirStore } from "weir-grpc/fastify-rate-limit";
import { RateLimiterWeir } from "weir-grpc/rate-limiter-flexible";

async function main() {
  const client = new WeirClient(process.argv[2]!, { namespace: process.argv[3] });
  const store = new WeirStore({ client, name: "express" });
  rateLimit({ limit: 1, store });
  const app = Fastify();
  await app.register(fastifyRateLimit, { max: 1, store: weirStore({ client, name: "fastify" }) });
  app.get("/", async () => "ok");
  const union = new RateLimiterUnion(new RateLimiterWeir({ storeClient: client, keyPrefix: "f", points: 1, duration: 60 }));
  for (let round = 0; round < 2; round++) {
    const isRefused = await union.consume("k").then(() => false, ({ f }) => f instanceof RateLimiterRes);
    console.log((await store.increment("k")).totalHits, (await app.inject("/")).statusCode, isRefused);
  }
  await client.close();
}
void main();
`;

function packagesImportedBy(directory: string, files: string[]) {
  const names = files
    .flatMap((file) => ts.preProcessFile(readFileSync(join(directory, file), "utf8")).importedFiles)
    .map(({ fileName }) => fileName)
    .filter((name) => !name.startsWith(".") && !isBuiltin(name))
    .map((name) => /^(@[^/]+\/)?[^/]+/.exec(name)![0]);
  return [...new Set(names)].sort();
}

describeWith(["git", "npm", "grpcurl"], "the package", () => {
  let directory: ReturnType<typeof makeTempDir>;
  let clone: string;
  let tarball: string;
  let packed: string[];
  const inClone = (...command: string[]) => mustRun(command, { cwd: clone, env: USER_ENV });

  beforeAll(async () => {
    directory = makeTempDir();
    clone = join(directory.path, "clone");
    await copyCheckout(clone);
    await inClone("git", "init");
    await inClone("git", "add", ".");
    const identity = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"];
    await inClone("git", ...identity.flatMap((setting) => ["-c", setting]), "commit", "-m", "Test");
    // Packing comes first, since it must work before anything is installed.
    const [{ filename, files }] = JSON.parse(await inClone("npm", "pack", "--json"));
    tarball = join(clone, filename);
    packed = files.map(({ path }: { path: string }) => path);
  });
  afterAll(() => directory.remove());

  it("serves after npm ci && npm start in a fresh clone", async () => {
    await inClone("npm", "ci");
    const { address } = await serving(["npm", "start", "--", ...SERVE_FLAGS], { cwd: clone, env: USER_ENV });
    expect(await connectForTest(address).call("Hit", { key: "page" })).toMatchObject({ hits: 1 });
  });

  describe("once packed", () => {
    it("holds what users need, and nothing else", () => {
      const needed = [
        "LICENSE",
        "package.json",
        "dist/commonjs/package.json",
        "generated/descriptors.binpb",
        "proto/weir/v1/rate_limiter.proto",
        "schema/policies.schema.json",
        "bench/results.md",
      ];
      expect(needed.filter((path) => !packed.includes(path))).toEqual([]);
      const welcome =
        /^(dist\/(src|generated|commonjs)\/.*\.(js|d\.ts)|proto\/.*\.proto|(docs|examples|deploy)\/.*|(README|CHANGELOG)\.md)$/;
      expect(packed.filter((path) => !needed.includes(path) && !welcome.test(path))).toEqual([]);
    });

    it("holds every file that its README links to", () => {
      const links = readFileSync(join(ROOT, "README.md"), "utf8").matchAll(/\]\((?!https?:|#)([^)#]+)/g);
      const paths = [...links].map(([, path]) => path!);
      expect(paths).toContain("docs/api.md");
      expect(paths.filter((path) => !packed.includes(path))).toEqual([]);
    });

    it("passes publint and arethetypeswrong", async () => {
      const run = (...command: string[]) => inClone("npm", "exec", "--no", "--", ...command);
      expect(await run("publint", "--strict", tarball)).not.toMatch(/Errors|Warnings/);
      expect(await run("attw", tarball, "--entrypoints", ".", "./client", ...ADAPTERS)).toContain(
        "No problems found",
      );
      await run("attw", tarball, "--entrypoints", "./server", "--profile", "esm-only");
    });

    it("gives a working command when installed globally from a git URL", async () => {
      const prefix = join(directory.path, "global");
      const options = { cwd: directory.path, env: USER_ENV };
      await mustRun(
        ["npm", "install", "--global", "--prefix", prefix, `git+${pathToFileURL(clone)}`],
        options,
      );
      const { address } = await serving([join(prefix, "bin/weir"), "serve", ...SERVE_FLAGS], options);
      expect(await mustRun([join(prefix, "bin/weir"), "hit", "k", "--address", address], options)).toBe(
        "1\n",
      );
    });

    it("compiles as CommonJS, and loads in a default Jest", async () => {
      const cwd = join(directory.path, "commonjs");
      const inProject = (...command: string[]) => mustRun(command, { cwd, env: USER_ENV });
      mkdirSync(cwd);
      writeFileSync(join(cwd, "package.json"), "{}");
      const types = `@types/node@${devDependencies["@types/node"]}`;
      await inProject("npm", "install", tarball, types, "jest@30", "typescript");
      writeFileSync(join(cwd, "main.ts"), COMMONJS_PROGRAM);
      for (const module of ["commonjs", "node16"]) {
        await inProject("npx", "tsc", "--strict", "--target", "es2022", "--module", module, "main.ts");
      }
      const { address } = await serving(["npx", "weir", "serve", ...SERVE_FLAGS], { cwd, env: USER_ENV });
      const test = `test("hit", async () => expect(await require("./main").hit("${address}")).toEqual([1, 0]));`;
      writeFileSync(join(cwd, "main.test.js"), test);
      expect(JSON.parse(await inProject("npx", "jest", "--json"))).toMatchObject({ numPassedTests: 1 });
    });

    it("has adapters for import and require, and installs none of their libraries", async () => {
      const cwd = join(directory.path, "adapters");
      const inProject = (...command: string[]) => mustRun(command, { cwd, env: USER_ENV });
      mkdirSync(cwd);
      writeFileSync(join(cwd, "package.json"), "{}");
      await inProject("npm", "install", tarball);
      const peers = Object.keys(peerDependencies);
      expect(peers.filter((name) => existsSync(join(cwd, "node_modules", name)))).toEqual([]);

      const libraries = [...peers, "express", "fastify", "@types/express", "@types/node"];
      await inProject("npm", "install", ...libraries.map((name) => `${name}@${devDependencies[name]}`));
      for (const file of ["main.mts", "main.cts"]) writeFileSync(join(cwd, file), ADAPTERS_PROGRAM);
      const tsc = join(ROOT, "node_modules/.bin/tsc");
      await inProject(tsc, "--strict", "--module", "nodenext", "--types", "node", "main.mts", "main.cts");
      const { address } = await serving(["npx", "weir", "serve", ...SERVE_FLAGS], { cwd, env: USER_ENV });
      for (const file of ["main.mjs", "main.cjs"]) {
        expect(await inProject("node", file, address, file)).toBe("1 200 false\n2 429 true\n");
      }
    });

    it("depends on every package that it imports, and on no other", async () => {
      const runtime = Object.keys({ ...dependencies, ...peerDependencies }).sort();
      const built = packed.filter((path) => path.startsWith("dist/"));
      const sources = (await inClone("git", "ls-files", "src/*.ts", "generated/*.ts")).trim().split("\n");
      expect(runtime).toEqual(expect.arrayContaining(packagesImportedBy(clone, built)));
      expect(runtime).toEqual(packagesImportedBy(clone, sources));
      expect(Object.keys(dependencies).filter((name) => name in devDependencies)).toEqual([]);
    });

    describe.each([
      ["the tarball", () => tarball],
      ["a git URL", () => `git+${pathToFileURL(clone)}`],
    ])("and installed from %s", (name, source) => {
      let cwd: string;
      const inProject = (...command: string[]) => mustRun(command, { cwd, env: USER_ENV });
      const weir = () => join(cwd, "node_modules/.bin/weir");
      const serve = (...flags: string[]) =>
        serving([weir(), "serve", ...SERVE_FLAGS, ...flags], { cwd, env: USER_ENV });

      beforeAll(async () => {
        mkdirSync((cwd = join(directory.path, name)));
        writeFileSync(join(cwd, "package.json"), JSON.stringify({ type: "module" }));
        await inProject("npm", "install", source(), `@types/node@${devDependencies["@types/node"]}`);
      });

      it.each(["1", "2"])("serves, with reflection, with --workers %s", async (workers) => {
        const { address } = await serve("--workers", workers);
        const status = await inProject("grpcurl", "-plaintext", address, "weir.v1.AdminService/GetStatus");
        expect(JSON.parse(status)).toMatchObject({ version });
      });

      it("runs in a grpc-js server as the manual shows", async () => {
        const [, example] = /```ts\n([^`]+)```/.exec(readFileSync(join(ROOT, "docs/embedding.md"), "utf8"))!;
        const address = await deadAddress();
        const calls = `
          const client = new (await import("weir-grpc/client")).WeirClient("${address}");
          console.log((await client.hit({ key: "page" })).hits);
          await client.close();
          process.emit("SIGTERM");`;
        writeFileSync(join(cwd, "embedded.js"), example!.replace("127.0.0.1:50051", address) + calls);
        expect(await inProject("node", "embedded.js")).toBe("1\n");
      });

      it("exports the classes and the client, with their types", async () => {
        writeFileSync(join(cwd, "main.ts"), PROGRAM);
        const tsc = join(ROOT, "node_modules/.bin/tsc");
        await inProject(tsc, "--strict", "--module", "nodenext", "--types", "node", "main.ts");
        expect(await inProject("node", "main.js", (await serve()).address)).toBe("1 true false true\n");
      });
    });
  });
});
