/**
 * A program: the least that grpc-js can spend on a stream's message. It is driven from below as Weir drives
 * it, decodes nothing, and sends one reply that was encoded beforehand.
 */
import {
  Server,
  ServerCredentials,
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
} from "@grpc/grpc-js";
import { AllowBatchResponse, RateLimiterServiceService } from "../../generated/weir/v1/rate_limiter.js";

const REPLY = RateLimiterServiceService.allowStream.responseSerialize(
  AllowBatchResponse.fromPartial({ responses: [{ allowed: true }], allowed: true }),
);
const ignore = (): void => undefined;
const asIs = (bytes: Buffer): Buffer => bytes;

function serve(call: ServerInterceptingCallInterface): void {
  let unanswered = 0;
  const answer = (): void => {
    for (; unanswered > 0; unanswered--) call.sendMessage(REPLY, ignore);
  };
  call.start({
    onReceiveMetadata: () => call.startRead(),
    onReceiveMessage() {
      if (unanswered++ === 0) setImmediate(answer);
      call.startRead();
    },
    onReceiveHalfClose: ignore,
    onCancel: ignore,
  });
}

Buffer.poolSize = 64 * 1024;
const server = new Server({
  "grpc.enable_channelz": 0,
  interceptors: [(_, call) => new ServerInterceptingCall(call, { start: () => serve(call) })],
});
server.register(RateLimiterServiceService.allowStream.path, ignore, asIs, asIs, "bidi");
server.bindAsync(process.argv[2]!, ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
});
