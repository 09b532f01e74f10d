import { once } from "node:events";
import { connect, type OutgoingHttpHeaders } from "node:http2";
import { setImmediate as nextTurn } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { METHODS } from "./rpc.js";

export function frame(message: Buffer, isCompressed = false) {
  const header = Buffer.alloc(5);
  header[0] = Number(isCompressed);
  header.writeUInt32BE(message.length, 1);
  return Buffer.concat([header, message]);
}

export const framed = (name: string, request: object) => frame(METHODS[name]!.requestSerialize(request));

/** HTTP/2 with no gRPC library on top, for what a well-behaved client would never do. */
export async function rawConnection(address: string) {
  const session = connect(`http://${address}`, { maxSessionMemory: 4000 }).on("error", () => undefined);
  // A test can end inside the session's own read, and destroying it there corrupts Node's memory.
  onTestFinished(() => nextTurn().then(() => session.destroy()));
  const [settings] = await once(session, "remoteSettings");
  const open = (name: string, headers: OutgoingHttpHeaders = {}) => {
    const path = METHODS[name]?.path ?? name;
    const stream = session
      .request({
        ":method": "POST",
        ":path": path,
        "content-type": "application/grpc",
        te: "trailers",
        ...headers,
      })
      .on("error", () => undefined);
    const trailers = new Promise<OutgoingHttpHeaders>((resolve) => {
      const look = (headers: OutgoingHttpHeaders) => "grpc-status" in headers && resolve(headers);
      stream.on("response", look).on("trailers", look);
    });
    return { stream, trailers, code: trailers.then((headers) => Number(headers["grpc-status"])) };
  };
  return {
    session,
    settings,
    open,
    /** Sends a body, and returns the status code. */
    send(name: string, body: Buffer, headers?: OutgoingHttpHeaders) {
      const { stream, code } = open(name, headers);
      stream.end(body).resume();
      return code;
    },
  };
}
