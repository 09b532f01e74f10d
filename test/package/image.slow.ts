import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { copyCheckout } from "../support/checkout.js";
import { run } from "../support/program.js";
import { connectForTest } from "../support/rpc.js";
import { makeTempDir } from "../support/temp.js";
import { describeWith } from "../support/tools.js";
import { buildWithoutDocker, type Image } from "./dockerfile.js";
import { serving } from "./serving.js";

describeWith(["git", "npm"], "the Dockerfile's steps, without Docker", () => {
  let directory: ReturnType<typeof makeTempDir>;
  let image: Image;
  beforeAll(async () => {
    directory = makeTempDir();
    const context = join(directory.path, "context");
    await copyCheckout(context);
    image = await buildWithoutDocker(context, directory.path);
  });
  afterAll(() => directory.remove());

  const command = () => [...image.commands.ENTRYPOINT!, ...image.commands.CMD!];
  const start = () => serving(command(), image.spawnOptions({ WEIR_LISTEN: "127.0.0.1:0" }));

  it("leave no sources or development tools in the image", () => {
    expect(existsSync(image.path("node_modules/@grpc/grpc-js"))).toBe(true);
    for (const path of ["src", "node_modules/typescript", "node_modules/vitest"]) {
      expect(existsSync(image.path(path)), path).toBe(false);
    }
  });

  it("make a server that will not open to the network until it is told who may call", async () => {
    expect(image.env).toEqual({ WEIR_LISTEN: "0.0.0.0:50051", WEIR_DATA_DIR: "/data" });
    const options = { ...image.spawnOptions({ WEIR_LISTEN: "0.0.0.0:0" }), timeout: 30_000 };
    expect(await run(command(), options)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("--token-file"),
    });
  });

  it("make one that is not root, stops cleanly, and keeps its counts in /data", async () => {
    for (const hits of [1, 2]) {
      const { address, stop } = await start();
      expect(await connectForTest(address).call("Hit", { key: "page" })).toMatchObject({ hits });
      expect(await stop()).toBe(0);
    }
    const owners = readdirSync(image.path("/data")).map((file) => statSync(image.path(`/data/${file}`)).uid);
    expect(owners).not.toEqual([]);
    expect(owners).not.toContain(0);
  });

  it("give it a health check that passes only while it serves", async () => {
    const { address, stop } = await start();
    const check = () =>
      run(
        image.commands.HEALTHCHECK!,
        image.spawnOptions({ WEIR_LISTEN: address.replace("127.0.0.1", "0.0.0.0") }),
      );
    expect(await check()).toMatchObject({ code: 0 });
    await stop();
    // Docker takes 1 for unhealthy, and reserves 2.
    expect(await check()).toMatchObject({ code: 1 });
  });
});
