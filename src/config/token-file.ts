import { readText } from "./read-text.js";

/** One token to a line; blank lines and `#` comments aside. No error repeats a line: it may be a secret. */
export async function readTokens(path: string): Promise<string[]> {
  const tokens = (await readText(path)).split(/\r\n|\r|\n/).flatMap((line, index) => {
    const token = line.trim();
    if (token === "" || token.startsWith("#")) return [];
    if (/^[!-~]+$/.test(token)) return [token];
    throw new Error(`${path}:${index + 1}: a token is visible ASCII with no spaces, one to a line`);
  });
  if (tokens.length === 0) throw new Error(`${path} holds no token`);
  return tokens;
}
