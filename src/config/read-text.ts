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
