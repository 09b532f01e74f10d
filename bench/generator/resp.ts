import { Link } from "./link.js";
import type { Rule } from "./load.js";
import type { Protocol, Shape } from "./protocol.js";
import { Template } from "./template.js";

const [ERROR, ONE, NEWLINE] = Buffer.from("-1\n");
const ARRAY = "*".charCodeAt(0);

export interface RespCommand {
  readonly words: (rule: Rule) => (string | number)[];
  /** The lines in a reply. Its first integer is 1 for an admission. */
  readonly replyLines: number;
}

/** Redis's protocol. A message is `items` commands, pipelined. */
export function resp(shape: Shape, { words, replyLines }: RespCommand): Protocol {
  return {
    ...shape,
    async connect(port, rule, listener) {
      const parts = words(rule).map((word) => `$${`${word}`.length}\r\n${word}\r\n`);
      const template = new Template(Buffer.from(`*${parts.length}\r\n${parts.join("")}`.repeat(shape.items)));
      let lines = 0;
      let score = 0;
      let isVerdictNext = true;

      const parse = (bytes: Buffer): number => {
        let start = 0;
        for (let at = 0; at < bytes.length; at++) {
          if (bytes[at] !== NEWLINE) continue;
          if (bytes[start] === ERROR) listener.fail(new Error(bytes.toString("utf8", start, at)));
          if (isVerdictNext && bytes[start] !== ARRAY) {
            if (bytes[start + 1] === ONE) score++;
            isVerdictNext = false;
          }
          start = at + 1;
          if (++lines % replyLines === 0) isVerdictNext = true;
          if (lines < replyLines * shape.items) continue;
          listener.reply(score);
          lines = score = 0;
        }
        return start;
      };
      const link = new Link(port, parse, (error) => listener.fail(error));
      await link.connected;
      return { send: (idAt, first) => link.write(template.fill(idAt, first)), close: () => link.close() };
    },
  };
}
