import { Server, ServerCredentials, type handleBidiStreamingCall, type handleUnaryCall } from "@grpc/grpc-js";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { METHODS } from "../support/rpc.js";

/** The response to a batch of `count` requests. With none, the call is left waiting. */
type Answer = (count: number) => { responses?: object[]; error?: object } | undefined;

/** A server that misbehaves on cue, as a real one does only in an outage. It lasts for one test. */
export async function startStandIn(hit: Answer, allow: Answer) {
  const unary =
    (answer: Answer): handleUnaryCall<unknown, object> =>
    (_, reply) => {
      const response = answer(1)?.responses?.[0];
      if (response) reply(null, response);
    };
  const stream =
    (answer: Answer): handleBidiStreamingCall<{ requests: unknown[] }, object> =>
    (call) => {
      let isWaiting = false;
      call.on("data", ({ requests }) => {
        const response = answer(requests.length);
        if (response) call.write(response);
        else isWaiting = true;
      });
      call.on("end", () => isWaiting || call.end());
    };

  const handlers = {
    Hit: unary(hit),
    HitStream: stream(hit),
    Allow: unary(allow),
    AllowStream: stream(allow),
  };
  const server = new Server();
  server.addService(
    Object.fromEntries(Object.keys(handlers).map((name) => [name, METHODS[name]!])),
    handlers,
  );
  onTestFinished(() => server.forceShutdown());
  const bind = promisify(server.bindAsync.bind(server));
  return `127.0.0.1:${await bind("127.0.0.1:0", ServerCredentials.createInsecure())}`;
}
