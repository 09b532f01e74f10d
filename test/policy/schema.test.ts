import { format, resolveConfig } from "prettier";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { policyJsonSchema } from "../../src/policy/policy-schema.js";

const filepath = fileURLToPath(new URL("../../schema/policies.schema.json", import.meta.url));

// To write the file again: npx vitest run test/policy/schema.test.ts --update
it("ships the JSON Schema of the definition that the server uses", async () => {
  const text = await format(JSON.stringify(policyJsonSchema()), {
    ...(await resolveConfig(filepath)),
    filepath,
  });
  await expect(text).toMatchFileSnapshot(filepath);
});
