import { once } from "node:events";
import { connect, createServer, type ServerHttp2Session, type ServerHttp2Stream } from "node:http2";
import type { AddressInfo } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { freeCallsEarly, streamTablesOf } from "../../src/transport/http2-tuning.js";

it("renews this Node's tables of streams, and the session still knows the open ones", async () => {
  const held: ServerHttp2Stream[] = [];
  const server = createServer().on("session", freeCallsEarly);
  server.on("stream", (stream: ServerHttp2Stream, headers) => {
    if (headers[":path"] === "/hold") held.push(stream);
    else stream.respond({ echo: headers[":path"] }, { endStream: true });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = connect(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  onTestFinished(() => (client.destroy(), void server.close()));
  const [session] = (await once(server, "session")) as [ServerHttp2Session];
  const tables = streamTablesOf(session)!;
  const first = { ...tables };

  client.request({ ":path": "/hold" }).on("error", () => undefined);
  for (let call = 0; call < 200; call++) {
    const [headers] = await once(client.request({ ":path": `/${call}` }).resume(), "response");
    expect(headers.echo).toBe(`/${call}`);
  }
  expect(tables.streams).not.toBe(first.streams);
  expect(tables.pendingStreams).not.toBe(first.pendingStreams);
  session.destroy();
  expect(held.map(({ destroyed }) => destroyed)).toEqual([true]);
});
