// Reads the fields of a caller's argument, or throws INVALID_FIELD. These trust no type: an item that could
// not be encoded would take its whole batch with it.
import { quote, WeirError } from "../core/errors.js";

export type Fields = Readonly<Partial<Record<string, unknown>>>;

/** Throws unless the value is an object with only known fields. A misspelt one would otherwise be ignored. */
export function fieldsOf(value: unknown, known: readonly string[], name = "the argument"): Fields {
  if (typeof value !== "object" || value === null) throw wrongType(name, value, "an object");
  for (const field in value) {
    if (known.includes(field)) continue;
    const message = `${quote(field)} is not a field of ${name}, whose fields are ${known.join(", ")}`;
    throw new WeirError("INVALID_FIELD", message);
  }
  return value as Fields;
}

/** A copy of the array, with each item read by `read`. */
export function list<Item>(
  field: string,
  value: unknown,
  read: (field: string, item: unknown) => Item,
): Item[] {
  if (value === undefined) return [];
  if (!Array.isArray(value)) throw wrongType(field, value, "an array");
  return Array.from(value, (item, index) => read(`${field}[${index}]`, item));
}

export function requiredNumber(field: string, value: unknown): number {
  if (typeof value === "number") return value;
  throw wrongType(field, value, "a number");
}

export function text(field: string, value: unknown): string | undefined {
  if (typeof value === "string" || value === undefined) return value;
  throw wrongType(field, value, "a string");
}

export function number(field: string, value: unknown): number | undefined {
  if (typeof value === "number" || value === undefined) return value;
  throw wrongType(field, value, "a number");
}

export function flag(field: string, value: unknown): boolean {
  if (typeof value === "boolean" || value === undefined) return value === true;
  throw wrongType(field, value, "a boolean");
}

export function wrongType(field: string, value: unknown, wanted: string): WeirError {
  const found = value === null ? "null" : `of type ${typeof value}`;
  return new WeirError("INVALID_FIELD", `${field} is ${found}, and must be ${wanted}`);
}
