import { expect, it } from "vitest";
import { readTokens } from "../../src/config/text-files.js";
import { tempFile } from "../support/temp.js";

it("reads tokens as generators print them", async () => {
  const tokens = ["c2VjcmV0MQ==", "c2VjcmV0MTI=", "a+b/c-d_e.f~g", "0123abcd", "it's:fine!"];
  expect(await readTokens(tempFile("tokens", tokens.join("\n")))).toEqual(tokens);
});

it.each([
  ['"s3cret"', "in quotes"],
  ["'s3cret'", "in quotes"],
  ["“s3cret”", "in quotes"],
  ['["s3cret"]', "in quotes"],
  ["s3cret,other", "no commas"],
  ["WEIR_TOKEN=s3cret", "NAME=value"],
  ['export WEIR_TOKEN="s3cret"', "NAME=value"],
  ["token = s3cret", "NAME=value"],
  ["WEIR_TOKEN=", "variable's name"],
  ["${WEIR_TOKEN}", "variable's name"],
  ["Bearer s3cret", '"Bearer"'],
  ["s3cret # billing", "no spaces"],
])("names what is wrong with %s, and does not repeat it", async (line, cause) => {
  const { message } = await readTokens(tempFile("tokens", `good\n${line}\n`)).catch((error) => error);
  expect(message).toMatch(new RegExp(`tokens:2: .*${cause}`));
  expect(message).not.toContain("s3cret");
});
