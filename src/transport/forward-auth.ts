// `GET /check`: an Allow for proxies that ask another server whether to let a request through.
import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import { AllowRequest, type AllowResponse } from "../../generated/weir/v1/rate_limiter.js";
import { invalid } from "../api/field-checks.js";
import { rateLimitHeaders } from "../client/headers.js";
import { WeirError } from "../core/errors.js";
import type { Translation } from "./http-protocol.js";
import { quoted } from "./protocol.js";

const PARAMETERS = ["policy", "tier", "namespace", "cost", "deny_status"] as const;

type Query = Partial<Record<(typeof PARAMETERS)[number], string>>;

export function openCheck(request: IncomingMessage): Translation<AllowRequest, AllowResponse> {
  const { policy, tier = "", namespace = "", cost, deny_status: denyStatus = "429" } = queryOf(request.url!);
  if (!policy) throw invalid("policy is unset: call /check?policy=NAME");
  if (cost !== undefined && !/^\d+$/.test(cost)) {
    throw invalid(`cost is ${quoted(cost)}, and must be a whole number`);
  }
  // A proxy lets a request through on any 2xx, so a mistake here must not turn the limit off.
  if (!/^[45]\d\d$/.test(denyStatus)) {
    throw invalid(`deny_status is ${quoted(denyStatus)}, and must be from 400 to 599`);
  }
  const key = keyOf(request);
  return {
    read: () =>
      AllowRequest.create({
        key,
        namespace,
        policy,
        tier,
        cost: cost ? Number(cost) : undefined,
        detail: true,
      }),
    write(response) {
      const allowed = response.allowed === true;
      const headers = rateLimitHeaders({ ...response, allowed });
      headers["Cache-Control"] = "no-store";
      return { status: allowed ? 200 : Number(denyStatus), headers, body: "" };
    },
    reword(cause) {
      if (!(cause instanceof WeirError && cause.reason === "INVALID_FIELD")) return undefined;
      if (!cause.message.includes("request_id")) return undefined;
      return invalid(
        `policy ${quoted(policy)} has a concurrency rule, and /check cannot tell when a request ends: ` +
          "call Allow with a request_id and then Settle, or use another policy",
      );
    },
  };
}

/** A parameter that is repeated may have been added by the proxy's own caller, so neither copy is trusted. */
function queryOf(url: string): Query {
  const query: Query = {};
  for (const [given, value] of new URLSearchParams(url.slice("/check".length))) {
    const name = PARAMETERS.find((each) => each === given);
    if (!name) throw invalid(`/check has no parameter ${quoted(given)}: it takes ${PARAMETERS.join(", ")}`);
    if (name in query) throw invalid(`${name} is given twice`);
    query[name] = value;
  }
  return query;
}

/** Node reads a header as Latin-1, and joins its copies with commas. A key is UTF-8, as it is over gRPC. */
function keyOf(request: IncomingMessage): string {
  const header = request.headers["weir-key"] as string | undefined;
  if (!header) throw invalid("the Weir-Key header is missing or empty");
  if (header.includes(",") && request.headersDistinct["weir-key"]!.length > 1) {
    throw invalid("the Weir-Key header is given twice");
  }
  if (!/[\x80-\xff]/.test(header)) return header;
  const bytes = Buffer.from(header, "latin1");
  if (!isUtf8(bytes)) throw invalid("the Weir-Key header is not valid UTF-8");
  return bytes.toString();
}
