/** A program: Weir, with its journal, in a plain grpc-js server. */
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { openWeir } from "../../src/server.js";

const [host, port, dataDir] = process.argv.slice(2);
const server = new Server({ "grpc.enable_channelz": 0 });
(await openWeir({ dataDir, allowUnauthenticated: true })).addToServer(server);
server.bindAsync(`${host}:${port}`, ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
});
