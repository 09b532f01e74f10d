import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { firstNumber, grpc, SECOND_NUMBER_TAG } from "../generator/grpc.js";
import type { Rule } from "../generator/load.js";
import { REFILLING } from "../generator/model.js";
import { BY_128, type Protocol, type Shape } from "../generator/protocol.js";
import { resp } from "../generator/resp.js";
import { blankKey } from "../generator/template.js";
import { freePort, HOST, isListening, launch } from "../harness/program.js";
import type { Contender } from "./contender.js";

/** Burst, count, period in seconds, and cost. */
function numbersOf({ limit, windowMs }: Rule): number[] {
  return [limit, limit, windowMs / 1000, 1];
}

function throttlecrab(manner: string, transport: "grpc" | "redis", protocol: Protocol): Contender {
  return {
    name: `throttlecrab (not exact), ${manner}`,
    needs: ["throttlecrab-server"],
    async start() {
      const port = await freePort();
      const program = launch([
        ...["throttlecrab-server", `--${transport}`, "--store-capacity", "200000"],
        ...[`--${transport}-host`, HOST, `--${transport}-port`, `${port}`],
      ]);
      await program.ready(() => isListening(port));
      return { ports: [port], pids: [program.pid] };
    },
    protocol,
    model: REFILLING,
  };
}

export function throttlecrabUnary(shape: Shape): Contender {
  const protocol = grpc(shape, {
    path: "/throttlecrab.RateLimiter/Throttle",
    encode(rule) {
      const writer = new BinaryWriter().tag(1, WireType.LengthDelimited).string(blankKey(rule));
      numbersOf(rule).forEach((value, index) => writer.tag(index + 2, WireType.Varint).int32(value));
      return writer.finish();
    },
    // False is left out, so a refusal starts with the limit.
    score: (bytes, start, end) => (bytes[start] === SECOND_NUMBER_TAG ? 0 : firstNumber(bytes, start, end)),
  });
  return throttlecrab("unary", "grpc", protocol);
}

/** It has no batch, but it speaks Redis's protocol. Its replies wait on TCP's delayed ACKs unless much is in flight. */
export const THROTTLECRAB_PIPELINED = throttlecrab(
  "pipelined",
  "redis",
  resp(
    { ...BY_128, connections: 16, inFlight: 8 },
    { words: (rule) => ["THROTTLE", blankKey(rule), ...numbersOf(rule)], replyLines: 6 },
  ),
);
