import type { handleBidiStreamingCall, handleUnaryCall } from "@grpc/grpc-js";
import { NodeState } from "../../generated/weir/v1/pipeline.js";
import { METHODS } from "../support/rpc.js";
import { standInForTest } from "../support/stand-in.js";

/** The response to a batch of `count` requests. With none, the call is left waiting. */
type Answer = (count: number) => { responses?: object[]; error?: object } | undefined;

/** A server that misbehaves on cue, as a real one does only in an outage. It lasts for one test. */
export function startStandIn(hit: Answer, allow: Answer) {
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

  const Run: handleBidiStreamingCall<{ id: number; method: string; request: Buffer }, object> = (call) =>
    call.on("data", ({ id, method, request }) => {
      if (!method) {
        return call.write({ id, response: NodeState.encode(NodeState.create({ serving: true })).finish() });
      }
      const [answer, codec] = method.endsWith("HitBatch")
        ? [hit, METHODS.HitBatch!]
        : [allow, METHODS.AllowBatch!];
      const response = answer(codec.requestDeserialize(request).requests.length);
      if (response?.error) call.write({ id, error: response.error });
      else if (response) call.write({ id, response: codec.responseSerialize(response) });
    });

  return standInForTest({
    Run,
    Hit: unary(hit),
    HitStream: stream(hit),
    Allow: unary(allow),
    AllowStream: stream(allow),
  });
}
