/** A program: Weir's limiter service on plain grpc-js, with a handler that decides nothing. */
import { Server, ServerCredentials, type handleUnaryCall } from "@grpc/grpc-js";
import {
  AllowResponse,
  RateLimiterServiceService,
  type AllowRequest,
} from "../../generated/weir/v1/rate_limiter.js";

const ALLOWED = AllowResponse.fromPartial({ allowed: true });
const allow: handleUnaryCall<AllowRequest, AllowResponse> = (_, reply) => reply(null, ALLOWED);

const server = new Server({ "grpc.enable_channelz": 0 });
server.addService(RateLimiterServiceService, { allow });
server.bindAsync(process.argv[2]!, ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
});
