import { Server, ServerCredentials, type handleBidiStreamingCall, type handleUnaryCall } from "@grpc/grpc-js";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { METHODS } from "../support/rpc.js";

export const OUTAGE = { code: 14, reason: "NOT_SERVING", message: "the shard is moving" };

/** A server that admits the first check, and answers each later one with `failure` in a batch's response. */
export async function startStandIn(failure: (count: number) => object) {
  const deadlines: { method: string; hasDeadline: boolean }[] = [];
  const note = (call: { getPath(): string; getDeadline(): Date | number }) =>
    deadlines.push({ method: call.getPath(), hasDeadline: call.getDeadline() !== Infinity });
  const unary =
    (response: object): handleUnaryCall<unknown, object> =>
    (call, reply) => {
      note(call);
      reply(null, response);
    };
  const AllowStream: handleBidiStreamingCall<{ requests: unknown[] }, object> = (call) => {
    note(call);
    call.on("data", ({ requests }) => call.write(failure(requests.length))).on("end", () => call.end());
  };

  const handlers = { Hit: unary({ hits: 1 }), Allow: unary({ allowed: true }), AllowStream };
  const server = new Server();
  server.addService(
    Object.fromEntries(Object.keys(handlers).map((name) => [name, METHODS[name]!])),
    handlers,
  );
  onTestFinished(() => server.forceShutdown());
  const port = await promisify(server.bindAsync.bind(server))(
    "127.0.0.1:0",
    ServerCredentials.createInsecure(),
  );
  return { address: `127.0.0.1:${port}`, deadlines };
}
