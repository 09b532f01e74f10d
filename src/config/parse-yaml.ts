import { Composer, isScalar, Lexer, Parser, type CST, type LineCounter, type ParsedNode } from "yaml";

export const MAX_DEPTH = 100;
export const TOO_DEEP = `it nests more than ${MAX_DEPTH} levels deep`;
/** Each token costs the parser hundreds of bytes. A line of overrides has about seven. */
const MAX_TOKENS = 1_000_000;

export type Fail = (offset: number, cause: string) => never;

/** The documents in a text, apart from empty ones; there is at least one. `lines` learns where each line starts. */
export function parseYaml(saved: string, lines: LineCounter, fail: Fail): ParsedNode[] {
  const text = saved.replace(/\r\n?/g, "\n");
  const documents = [...new Composer({ uniqueKeys: false }).compose(boundedTokens(text, lines, fail))];
  for (const { errors, warnings } of documents) {
    // Text that starts with "!" reads as a tag, and would be dropped with a mere warning.
    const error = errors[0] ?? warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
    if (!error) continue;
    const pasted = text.indexOf("\u00a0");
    const hint = pasted < 0 ? "" : ` (line ${lines.linePos(pasted).line} has a no-break space)`;
    fail(error.pos[0], `not valid YAML: ${error.message}${hint}`);
  }
  const nodes = documents.flatMap(({ contents }) =>
    !contents || (isScalar(contents) && contents.value === null) ? [] : [contents],
  );
  return nodes.length > 0 ? nodes : fail(0, "the file is empty");
}

/** What `Parser.parse` gives, but it stops at the first token past a bound. */
function* boundedTokens(text: string, lines: LineCounter, fail: Fail): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let count = 0;
  for (const token of new Lexer().lex(text)) {
    yield* parser.next(token);
    if (parser.stack.length > MAX_DEPTH) fail(parser.offset, TOO_DEEP);
    if (++count > MAX_TOKENS) {
      fail(parser.offset, `it has more than ${MAX_TOKENS} YAML tokens, the most allowed`);
    }
  }
  yield* parser.end();
}
