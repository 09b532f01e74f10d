/* eslint-disable @typescript-eslint/no-explicit-any -- messages are checked by the tests' assertions */
import { Client, credentials, Metadata, type ChannelCredentials, type StatusObject } from "@grpc/grpc-js";
import { loadSync, type MethodDefinition } from "@grpc/proto-loader";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { DETAILS_KEY, reasonOf, REPLIES_KEY } from "../../src/api/status.js";

// A client built from the proto files by another library, so that the server's codecs do not check themselves.
const definitions = loadSync(
  [
    "weir/v1/rate_limiter.proto",
    "weir/v1/hit_counter.proto",
    "weir/v1/admin.proto",
    "weir/v1/pipeline.proto",
    "grpc/health/v1/health.proto",
  ],
  {
    includeDirs: [fileURLToPath(new URL("../../proto", import.meta.url))],
    keepCase: true,
    longs: Number,
    enums: String,
    defaults: true,
  },
);

export const METHODS: Record<string, MethodDefinition<any, any>> = Object.assign(
  {},
  ...Object.values(definitions).filter((definition) => !("format" in definition)),
);

export interface RpcOptions {
  token?: string;
  tls?: ChannelCredentials;
  channel?: Record<string, unknown>;
}

export type Rpc = ReturnType<typeof connect>;

/** A connection of its own. A request is an object with the proto's field names, or raw bytes. */
export function connect(
  address: string,
  { token, tls = credentials.createInsecure(), channel }: RpcOptions = {},
) {
  const client = new Client(address, tls, { "grpc.use_local_subchannel_pool": 1, ...channel });
  const metadata = new Metadata();
  if (token !== undefined) metadata.set("authorization", `Bearer ${token}`);
  const parts = (name: string) => {
    const { path, requestSerialize, responseDeserialize } = METHODS[name]!;
    const serialize = (request: any) => (Buffer.isBuffer(request) ? request : requestSerialize(request));
    return [path, serialize, responseDeserialize] as const;
  };
  const explain = (status: StatusObject) => ({
    code: status.code,
    reason: reasonOf((status.metadata.get(DETAILS_KEY)[0] as Buffer | undefined) ?? Buffer.alloc(0)),
    replies: Number(status.metadata.get(REPLIES_KEY)[0] ?? 0),
    details: status.details,
  });

  return {
    /** Rejects with an error that has `code`, `reason` and `details`. */
    call: (name: string, request: any = {}, options = {}) =>
      new Promise<any>((resolve, reject) =>
        client.makeUnaryRequest(...parts(name), request, metadata, options, (error, response) =>
          error ? reject(Object.assign(error, explain(error))) : resolve(response),
        ),
      ),

    stream(name: string, options = {}) {
      const call = client.makeBidiStreamRequest(...parts(name), metadata, options);
      call.on("error", () => undefined);
      const status = new Promise<ReturnType<typeof explain>>((resolve) =>
        call.on("status", (s) => resolve(explain(s))),
      );
      return {
        call,
        status,
        /** Sends the messages without waiting, half-closes, and returns every response. */
        async exchange(messages: any[]) {
          const responses: any[] = [];
          call.on("data", (response) => responses.push(response));
          for (const message of messages) call.write(message);
          call.end();
          await status;
          return responses;
        },
      };
    },

    close: () => client.close(),
  };
}

/** The same, closed when the test ends. */
export function connectForTest(...args: Parameters<typeof connect>) {
  const rpc = connect(...args);
  onTestFinished(() => rpc.close());
  return rpc;
}
