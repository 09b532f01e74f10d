import { Server, ServerCredentials, type UntypedServiceImplementation } from "@grpc/grpc-js";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { METHODS } from "./rpc.js";

/** Serves on loopback for one test, and returns the address. */
export async function serveForTest(server: Server) {
  onTestFinished(() => server.forceShutdown());
  const bind = promisify(server.bindAsync.bind(server));
  return `127.0.0.1:${await bind("127.0.0.1:0", ServerCredentials.createInsecure())}`;
}

/** A server with only these of Weir's RPCs, for what a real one cannot be made to do on cue. */
export function standInForTest(handlers: UntypedServiceImplementation) {
  const server = new Server();
  server.addService(
    Object.fromEntries(Object.keys(handlers).map((name) => [name, METHODS[name]!])),
    handlers,
  );
  return serveForTest(server);
}
