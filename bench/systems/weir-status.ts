import { GetStatusResponse } from "../../generated/weir/v1/admin.js";
import { grpc } from "../generator/grpc.js";
import { STANDARD } from "../generator/load.js";
import { LONE } from "../generator/protocol.js";
import { Session } from "../generator/session.js";
import type { Server } from "./contender.js";

/** Returns a function that reads one number from the server's status, or NaN if the call fails. */
export async function statusReader(
  { ports }: Server,
  read: (status: GetStatusResponse) => number,
): Promise<() => Promise<number>> {
  const protocol = grpc(LONE, {
    path: "/weir.v1.AdminService/GetStatus",
    encode: () => new Uint8Array(),
    score: (bytes, start, end) => read(GetStatusResponse.decode(bytes.subarray(start, end))),
  });
  const session = await Session.open(protocol, ports, STANDARD);
  return () => session.ask(0);
}
