import { Server, ServerCredentials, type ServerOptions } from "@grpc/grpc-js";
import { promisify } from "node:util";
import { openWeir, type WeirOptions } from "../../src/server.js";

/** Weir in a grpc-js server of this process. By default that lets a message too large reach Weir. */
export async function startInGrpcJs(
  options: WeirOptions,
  serverOptions: ServerOptions = { "grpc.max_receive_message_length": 8 * 2 ** 20 },
) {
  const weir = await openWeir(options);
  const server = new Server(serverOptions);
  weir.addToServer(server);
  const port = await promisify(server.bindAsync.bind(server))(
    "127.0.0.1:0",
    ServerCredentials.createInsecure(),
  );
  return {
    weir,
    server,
    address: `127.0.0.1:${port}`,
    stop: () => weir.close().finally(() => server.forceShutdown()),
  };
}
