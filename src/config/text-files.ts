import { readFile } from "node:fs/promises";
import { messageOf } from "../core/errors.js";

/** A UTF-8 file's text, without its byte order mark. */
export async function readText(path: string): Promise<string> {
  const bytes = await readFile(path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${path} is not UTF-8 text: save it as UTF-8`);
  }
}

/** Signs that a token was pasted with the syntax around it. Such a line would never match what a caller sends. */
const TOKEN_MISTAKES: readonly [RegExp, string][] = [
  [/^(?:export\s+)?[A-Za-z_][\w.-]*\s*=\s*[^=\s]/, "this looks like NAME=value: give the token alone"],
  [/^\w*token\w*=$|^\$\{?\w+\}?$/i, "this is a variable's name: give its value"],
  [/^(?:authorization:\s*)?bearer\s/i, 'give the token alone, without "Bearer"'],
  [/["“‘]|^['`]/, "the token is in quotes: take them off"],
  [/,/, "a token has no commas: put each token on a line of its own"],
  [/[^!-~]/, "a token is visible ASCII with no spaces, one to a line"],
];

/** No error repeats the text: it may be a secret. */
export function parseToken(text: string): string {
  const token = text.trim();
  const mistake = TOKEN_MISTAKES.find(([pattern]) => pattern.test(token));
  if (mistake) throw new RangeError(mistake[1]);
  return token;
}

/** One token to a line; blank lines and `#` comments aside. */
export async function readTokens(path: string): Promise<string[]> {
  const tokens = (await readText(path)).split(/\r\n|\r|\n/).flatMap((line, index) => {
    try {
      return /^\s*(?:#|$)/.test(line) ? [] : [parseToken(line)];
    } catch (cause) {
      throw new Error(`${path}:${index + 1}: ${messageOf(cause)}`, { cause });
    }
  });
  if (tokens.length === 0) throw new Error(`${path} holds no token`);
  return tokens;
}
