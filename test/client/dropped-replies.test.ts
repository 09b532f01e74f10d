import type { handleBidiStreamingCall } from "@grpc/grpc-js";
import { expect, it } from "vitest";
import { WeirError } from "../../src/core/errors.js";
import { toStatus } from "../../src/transport/grpc-js.js";
import { standInForTest } from "../support/stand-in.js";
import { clientForTest } from "./support.js";

it("does not resend a batch that a stopping server answered, if the reply never came through", async () => {
  let received = 0;
  const HitStream: handleBidiStreamingCall<object, object> = (call) =>
    call.on("data", () => {
      received++;
      const status = toStatus(new WeirError("NOT_SERVING", "stopping"));
      status.metadata.set("weir-replies", "1");
      call.emit("error", status);
    });
  const address = await standInForTest({ HitStream });

  await expect(clientForTest(address).hit({ key: "k" })).rejects.toMatchObject({
    reason: "OUTCOME_UNKNOWN",
  });
  expect(received).toBe(1);
});
