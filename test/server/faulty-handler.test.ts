import { once } from "node:events";
import { expect, it, onTestFinished } from "vitest";
import { formatAddress } from "../../src/config/address.js";
import type { Owner } from "../../src/owner/owner.js";
import { Access } from "../../src/transport/access.js";
import { weirEndpoints } from "../../src/transport/endpoints.js";
import { GrpcServer } from "../../src/transport/grpc-server.js";
import { createObserver } from "../../src/transport/observer.js";
import { openLocal, SILENT } from "../support/local.js";
import { connectForTest } from "../support/rpc.js";

it("goes on after a bug, and tells the caller nothing of it", async () => {
  const local = await openLocal();
  const owner: Owner = {
    run(operation, request) {
      if (JSON.stringify(request).includes("trip")) throw new TypeError("a private detail");
      return local.owner.run(operation, request);
    },
  };
  const observer = createObserver(SILENT, undefined);
  const server = new GrpcServer({
    methods: weirEndpoints(owner, observer),
    access: new Access(),
    observer,
  });
  onTestFinished(() => server.close());
  const rpc = connectForTest(formatAddress(await server.listen({ host: "127.0.0.1", port: 0 })));

  await expect(rpc.call("Hit", { key: "trip" })).rejects.toMatchObject({
    code: 13,
    details: expect.not.stringContaining("private"),
  });
  const stream = rpc.stream("HitStream");
  stream.call.write({ requests: [{ key: "trip" }] });
  expect(await once(stream.call, "data")).toMatchObject([
    { error: { reason: "INTERNAL", message: expect.not.stringContaining("private") } },
  ]);
  expect(await stream.exchange([{ requests: [{ key: "k" }] }])).toMatchObject([{ responses: [{ hits: 1 }] }]);
  expect(
    await rpc.stream("HitStream").exchange([{ requests: [{ key: "" }] }, { requests: [{ key: "trip" }] }]),
  ).toMatchObject([
    { responses: [{ error: { reason: "INVALID_FIELD" } }] },
    { responses: [], error: { reason: "INTERNAL" } },
  ]);
});
