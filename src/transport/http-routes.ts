import type { DescMethod } from "@bufbuild/protobuf";
import {
  RateLimitResponse_Code as EnvoyCode,
  RateLimitServiceService,
  type RateLimitResponse,
} from "../../generated/envoy/service/ratelimit/v3/rls.js";
import {
  HealthCheckResponse_ServingStatus as ServingStatus,
  HealthService,
  type HealthCheckRequest,
  type HealthCheckResponse,
} from "../../generated/grpc/health/v1/health.js";
import { encode } from "../api/codec.js";
import { OPERATIONS } from "../api/operations.js";
import type { Endpoint } from "./endpoints.js";
import { openCheck } from "./forward-auth.js";
import { HttpError, JSON_HEADERS, type Route, type Translation } from "./http-protocol.js";
import { binaryToJson, jsonToBinary, unaryMethods } from "./json.js";
import { quoted } from "./protocol.js";

const PROTO_HEADERS = { "content-type": "application/proto" };
const TEXT_HEADERS = { "content-type": "text/plain; charset=utf-8", "cache-control": "no-store" };

/** The statuses are envoyproxy/ratelimit's. */
const HEALTH_CHECK: Translation<HealthCheckRequest, HealthCheckResponse> = {
  read: () => ({ service: "" }),
  write: ({ status }) =>
    status === ServingStatus.SERVING
      ? { status: 200, headers: TEXT_HEADERS, body: "OK" }
      : { status: 500, headers: TEXT_HEADERS, body: "not serving" },
};

/** By path: every unary endpoint as a Connect RPC, and three of them again in forms that proxies expect. */
export function routesOf(endpoints: readonly Endpoint[]): Map<string, Route> {
  const methods = unaryMethods();
  const routes = new Map<string, Route>();
  for (const endpoint of endpoints) {
    const method = methods.get(endpoint.path);
    if (!method) continue;
    routes.set(endpoint.path, connectRoute(endpoint, method));
    switch (endpoint.path) {
      case OPERATIONS.allow.single.path:
        routes.set("/check", { method: "GET", endpoint, open: openCheck });
        break;
      case HealthService.check.path:
        routes.set("/healthcheck", { method: "GET", endpoint, open: () => HEALTH_CHECK });
        break;
      case RateLimitServiceService.shouldRateLimit.path:
        routes.set("/json", envoyRoute(endpoint, method));
    }
  }
  return routes;
}

function asJson(endpoint: Endpoint, { input, output }: DescMethod): Translation {
  return {
    read: (body) => endpoint.decode(jsonToBinary(input, body)),
    write: (response) => ({
      status: 200,
      headers: JSON_HEADERS,
      body: binaryToJson(output, encode(endpoint, response)),
    }),
  };
}

/** Most of Connect's own clients send protobuf's bytes unless they are told otherwise. */
function connectRoute(endpoint: Endpoint, method: DescMethod): Route {
  const json = asJson(endpoint, method);
  const binary: Translation = {
    read: (body) => endpoint.decode(body),
    write: (response) => ({ status: 200, headers: PROTO_HEADERS, body: encode(endpoint, response) }),
  };
  return {
    method: "POST",
    endpoint,
    open({ headers: { "content-type": type = "" } }) {
      if (/^application\/json *(;|$)/i.test(type)) return json;
      if (/^application\/proto *(;|$)/i.test(type)) return binary;
      const message = `Content-Type is ${quoted(type)}, and must be application/json or application/proto`;
      throw new HttpError(message, 415, { "accept-post": "application/json, application/proto" });
    },
  };
}

/** As in envoyproxy/ratelimit, the body is JSON whatever its content type, and a refusal is a 429. */
function envoyRoute(endpoint: Endpoint, method: DescMethod): Route {
  const json = asJson(endpoint, method);
  const translation: Translation<unknown, RateLimitResponse> = {
    ...json,
    write: (response) => ({
      ...json.write(response),
      status: response.overallCode === EnvoyCode.OVER_LIMIT ? 429 : 200,
    }),
  };
  return { method: "POST", endpoint, open: () => translation };
}
