import { Server, ServerCredentials, type handleBidiStreamingCall } from "@grpc/grpc-js";
import { promisify } from "node:util";
import { expect, it, onTestFinished } from "vitest";
import { WeirError } from "../../src/core/errors.js";
import { toStatus, withReplyCount } from "../../src/wire/status.js";
import { METHODS } from "../support/rpc.js";
import { clientForTest } from "./support.js";

it("does not resend a batch that a stopping server answered, if the reply never came through", async () => {
  let received = 0;
  const HitStream: handleBidiStreamingCall<object, object> = (call) =>
    call.on("data", () => {
      received++;
      const status = toStatus(new WeirError("NOT_SERVING", "stopping"));
      call.emit("error", { ...status, metadata: withReplyCount(status.metadata, 1) });
    });
  const server = new Server();
  server.addService({ HitStream: METHODS.HitStream! }, { HitStream });
  onTestFinished(() => server.forceShutdown());
  const port = await promisify(server.bindAsync.bind(server))(
    "127.0.0.1:0",
    ServerCredentials.createInsecure(),
  );

  await expect(clientForTest(`127.0.0.1:${port}`).hit({ key: "k" })).rejects.toMatchObject({
    reason: "OUTCOME_UNKNOWN",
  });
  expect(received).toBe(1);
});
