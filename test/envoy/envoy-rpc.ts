/* eslint-disable @typescript-eslint/no-explicit-any -- messages are checked by the tests' assertions */
import { Client, credentials } from "@grpc/grpc-js";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import type { Settings } from "../../src/node/settings.js";
import { clockedNode } from "../support/clocked-node.js";
import { tempFile } from "../support/temp.js";

const proto = fileURLToPath(new URL("../../proto/envoy/service/ratelimit/v3/rls.proto", import.meta.url));
const definitions = loadSync(proto, { keepCase: true, longs: Number, enums: String, defaults: true });
const service = definitions["envoy.service.ratelimit.v3.RateLimitService"] as ServiceDefinition;
const { path, requestSerialize, responseDeserialize } = service.ShouldRateLimit!;

export const serialize = requestSerialize;

/** `descriptor("plan=free user=a", 5)` has two entries and an amount. */
export function descriptor(entries: string, amount?: number | string, fields = {}) {
  return {
    entries: entries.split(" ").map((entry) => ({ key: entry.split("=")[0], value: entry.split("=")[1] })),
    hits_addend: amount === undefined ? undefined : { value: amount },
    ...fields,
  };
}

/** A connection of its own, closed when the test ends. */
export function connectEnvoy(address: string) {
  const client = new Client(address, credentials.createInsecure(), { "grpc.use_local_subchannel_pool": 1 });
  onTestFinished(() => client.close());
  const encode = (request: any) => (Buffer.isBuffer(request) ? request : serialize(request));
  const call = (request: any) =>
    new Promise<any>((resolve, reject) =>
      client.makeUnaryRequest(path, encode, responseDeserialize, request, (error, response) =>
        error ? reject(error) : resolve(response),
      ),
    );
  const send = (...descriptors: (string | object)[]) =>
    call({
      domain: "d",
      descriptors: descriptors.map((item) => (typeof item === "string" ? descriptor(item) : item)),
    });
  return {
    call,
    send,
    ask: async (...descriptors: (string | object)[]) => summary(await send(...descriptors)),
  };
}

/** `OVER_LIMIT: OK 2/3 60s, OVER_LIMIT 0/1 5s` gives each status as code, remaining/limit and reset. */
export function summary({ overall_code, statuses }: any) {
  const describe = ({
    code,
    current_limit: limit,
    limit_remaining: remaining,
    duration_until_reset: reset,
  }: any) =>
    limit ? `${code} ${remaining}/${limit.requests_per_unit} ${reset.seconds}s` : `${code} ${remaining}`;
  return `${overall_code}: ${statuses.map(describe).join(", ")}`;
}

/** A node whose domain "d" has these descriptors. */
export async function serveEnvoy(descriptors: string, settings: Partial<Settings> = {}) {
  const file = tempFile("d.yaml", `domain: d\ndescriptors:${descriptors}`);
  const node = await clockedNode({ envoyConfig: dirname(file), ...settings });
  return { ...node, ...connectEnvoy(node.address), file };
}
