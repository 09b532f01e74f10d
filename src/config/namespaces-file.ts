import { dirname, resolve } from "node:path";
import { z } from "zod";
import { MAX_NAME_BYTES } from "../core/bounds.js";
import { messageOf } from "../core/errors.js";
import { excerpt } from "./fields.js";
import { parseSize } from "./units.js";
import { YamlFile } from "./yaml-file.js";

/** Bounded because each namespace adds series to the metrics, and token files to poll. */
const MAX_NAMESPACES = 1000;
/** Enough for several of the largest keys. A smaller `max_memory` is probably a size without its unit. */
const MIN_MEMORY_BYTES = 16 * 1024;

/** One entry of the file, with its paths made absolute. */
export interface NamespaceDefinition {
  readonly name: string;
  readonly tokenFile: string | undefined;
  readonly adminTokenFile: string | undefined;
  readonly maxBytes: number | undefined;
}

const size = z.string().transform((text, context) => {
  try {
    const bytes = parseSize(text);
    if (bytes >= MIN_MEMORY_BYTES) return bytes;
    context.addIssue(`max_memory is ${excerpt(text)}, and must be at least 16KiB`);
  } catch (error) {
    context.addIssue(`max_memory ${messageOf(error)}`);
  }
  return NaN;
});

const path = z.string().min(1, "a token file's path is empty").optional();
const entry = z.strictObject({ token_file: path, admin_token_file: path, max_memory: size.optional() });

const schema = z.strictObject({
  namespaces: z.record(z.string(), entry.nullable()).superRefine((entries, context) => {
    const names = Object.keys(entries);
    if (names.length > MAX_NAMESPACES) context.addIssue(`there may be at most ${MAX_NAMESPACES} namespaces`);
    for (const name of names) {
      const message = faultOfName(name);
      if (message) context.addIssue({ code: "custom", path: [name], message });
    }
  }),
});

/** Rejects with a ConfigError. */
export async function readNamespacesFile(file: string): Promise<NamespaceDefinition[]> {
  const { namespaces } = (await YamlFile.read(file)).parse(schema);
  const beside = (path: string | undefined): string | undefined => path && resolve(dirname(file), path);
  return Object.entries(namespaces).map(([name, entry]) => ({
    name,
    tokenFile: beside(entry?.token_file),
    adminTokenFile: beside(entry?.admin_token_file),
    maxBytes: entry?.max_memory,
  }));
}

function faultOfName(name: string): string | undefined {
  const bytes = Buffer.byteLength(name);
  if (bytes > MAX_NAME_BYTES) return `a namespace is ${bytes} bytes long, and may be ${MAX_NAME_BYTES}`;
  if (!name.isWellFormed() || /[\p{Cc}\p{Cf}]|^\s|\s$/u.test(name)) {
    return `namespace ${excerpt(name)} has an invisible character, or a space at one end`;
  }
  return name.includes("*")
    ? `namespace ${excerpt(name)} has a *: there are no patterns, so list each`
    : undefined;
}
