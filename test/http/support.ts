import { once } from "node:events";
import { request, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { parseAddress } from "../../src/config/address.js";
import type { Settings } from "../../src/node/settings.js";
import { clockedNode } from "../support/clocked-node.js";
import { tempFile } from "../support/temp.js";

export const ALLOW = "/weir.v1.RateLimiterService/Allow";
export const BATCH = "/weir.v1.RateLimiterService/AllowBatch";
export const CHECK = { key: "k", limit: 2, windowMs: 60_000 };
export const ANY_PORT = { host: "127.0.0.1", port: 0 };

const POLICIES = `policies:
  api:
    rules: [{ limit: 2, window: 5s }]
    tiers: { internal: { unlimited: true } }`;

/** Unlike `fetch`, this sends any header as it is given. */
export function httpClient(address: string) {
  const send = async (method: string, path: string, headers: OutgoingHttpHeaders, body?: string | Buffer) => {
    const sent = request({ ...parseAddress(address), method, path, headers, agent: false }).end(body);
    const [response] = (await once(
      sent.on("error", () => undefined),
      "response",
    )) as [IncomingMessage];
    const reply = await text(response);
    const json = response.headers["content-type"] === "application/json" ? JSON.parse(reply) : undefined;
    const reason = json?.details?.[0].debug.reason;
    return { status: response.statusCode, headers: response.headers, text: reply, json, reason };
  };
  return {
    get: (path: string, headers: OutgoingHttpHeaders = {}) => send("GET", path, headers),
    post: (path: string, body: object | string, headers: OutgoingHttpHeaders = {}) =>
      send(
        "POST",
        path,
        { "content-type": "application/json", connection: "keep-alive", ...headers },
        typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body),
      ),
  };
}

/** A node in this process with an HTTP port, and a policy `api` of 2 in 5 s. */
export async function httpNode(settings: Partial<Settings> = {}) {
  const policies = tempFile("policies.yaml", POLICIES);
  const node = await clockedNode({ httpListen: ANY_PORT, policies, ...settings });
  const httpAddress = node.httpAddress!;
  return { ...node, ...httpClient(httpAddress), httpAddress };
}

export function headOf(path: string, bodyBytes: number, ...headers: string[]) {
  const lines = [`POST ${path} HTTP/1.1`, "Host: localhost", "Content-Type: application/json", ...headers];
  return `${lines.join("\r\n")}\r\nContent-Length: ${bodyBytes}\r\n\r\n`;
}

export function rawPost(path: string, message: object) {
  const body = JSON.stringify(message);
  return headOf(path, body.length) + body;
}

/** A connection on which the test writes HTTP itself. */
export async function rawConnection(address: string) {
  const socket = connect(parseAddress(address)).on("error", () => undefined);
  onTestFinished(() => void socket.destroy());
  let received = "";
  socket.on("data", (chunk) => (received += chunk));
  await once(socket, "connect");
  return { socket, received: () => received };
}
