import { HOST } from "../harness/program.js";
import { Link } from "./link.js";
import type { Rule } from "./load.js";
import type { Protocol, Shape } from "./protocol.js";
import { Template, type Slot } from "./template.js";

const END_OF_HEAD = "\r\n\r\n";

export interface JsonMethod {
  readonly path: string;
  readonly body: (rule: Rule) => object;
  readonly slots?: readonly Slot[] | undefined;
  readonly score: (reply: unknown) => number;
}

/** JSON over HTTP/1.1, on connections that are kept open. */
export function postJson(shape: Shape, { path, body, slots, score }: JsonMethod): Protocol {
  return {
    ...shape,
    async connect(port, rule, listener) {
      const json = JSON.stringify(body(rule));
      const lines = [
        `POST ${path} HTTP/1.1`,
        `Host: ${HOST}:${port}`,
        "Content-Type: application/json",
        `Content-Length: ${json.length}`,
      ];
      const template = new Template(Buffer.from(lines.join("\r\n") + END_OF_HEAD + json), slots);

      // A connection has one call at a time, so `bytes` holds one reply at most.
      const parse = (bytes: Buffer): number => {
        const text = bytes.toString("latin1");
        const headEnd = text.indexOf(END_OF_HEAD);
        if (headEnd < 0) return 0;
        const start = headEnd + END_OF_HEAD.length;
        const end = start + Number(/^content-length: (\d+)/im.exec(text)?.[1]);
        if (end > text.length) return 0;
        const isAnswer = end === text.length && text.startsWith("HTTP/1.1 200");
        listener.reply(isAnswer ? score(JSON.parse(text.slice(start))) : NaN);
        return text.length;
      };
      const link = new Link(port, parse, (error) => listener.fail(error));
      await link.connected;
      return { send: (idAt, first) => link.write(template.fill(idAt, first)), close: () => link.close() };
    },
  };
}
