import { readFile } from "node:fs/promises";

/** A UTF-8 file's text, without its byte order mark. */
export async function readText(path: string): Promise<string> {
  const bytes = await readFile(path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${path} is not UTF-8 text: save it as UTF-8`);
  }
}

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
