/**
 * A program: what `node:http2` alone spends on a call. It decodes nothing, and at the end of the turn
 * sends replies that were encoded beforehand.
 */
import { createServer, type ServerHttp2Stream } from "node:http2";
import {
  AllowBatchResponse,
  AllowResponse,
  RateLimiterServiceService,
} from "../../generated/weir/v1/rate_limiter.js";
import { encodeFrames } from "../../src/api/codec.js";
import { OK, RESPONSE_HEADERS } from "../../src/transport/protocol.js";

const allowed = AllowResponse.create({ allowed: true });
const REPLY = encodeFrames(AllowResponse, [allowed]);
const BATCH_REPLY = encodeFrames(AllowBatchResponse, [AllowBatchResponse.create({ responses: [allowed] })]);
const OPTIONS = { waitForTrailers: true, sendDate: false };

function serveUnary(stream: ServerHttp2Stream): void {
  stream.resume().on("wantTrailers", () => stream.sendTrailers(OK));
  setImmediate(() => {
    if (stream.destroyed) return;
    stream.respond(RESPONSE_HEADERS, OPTIONS);
    stream.end(REPLY);
  });
}

/** Every message is as long as the first. */
function serveStream(stream: ServerHttp2Stream): void {
  let messageBytes = 0;
  let unansweredBytes = 0;
  let isDue = false;
  const answer = (): void => {
    stream.write(Buffer.alloc(Math.floor(unansweredBytes / messageBytes) * BATCH_REPLY.length, BATCH_REPLY));
    unansweredBytes %= messageBytes;
    isDue = false;
  };
  stream.respond(RESPONSE_HEADERS, OPTIONS);
  stream.on("data", ({ length }: Buffer) => {
    messageBytes ||= length;
    unansweredBytes += length;
    if (!isDue) setImmediate(answer);
    isDue = true;
  });
}

const [host, port] = process.argv.slice(2);
createServer()
  .on("stream", (stream: ServerHttp2Stream, headers) => {
    const serve = headers[":path"] === RateLimiterServiceService.allowStream.path ? serveStream : serveUnary;
    serve(stream.on("error", () => undefined));
  })
  .listen(Number(port), host);
