// Checks of single fields, from which a request's validation is made. Each throws INVALID_FIELD with the field's
// name. No message repeats a key, because messages reach logs.
import { MAX_AMOUNT, MAX_NAME_BYTES, MAX_REPLY_POINTS } from "../core/bounds.js";
import { expected, WeirError } from "../core/errors.js";

/** Checks each item of a list, and names the one that fails by its index. */
export function checkEach<Item>(
  field: string,
  items: readonly Item[],
  check: (item: Item, index: number) => void,
): void {
  let index = 0;
  try {
    for (; index < items.length; index++) check(items[index]!, index);
  } catch (error) {
    throw invalid(`${field}[${index}]: ${expected(error).message}`);
  }
}

/** For the number of counts in all the series of one reply. */
export function checkPoints(points: number): void {
  if (points <= MAX_REPLY_POINTS) return;
  throw invalid(`the series would have ${Math.ceil(points)} counts in all, and may have ${MAX_REPLY_POINTS}`);
}

export function checkName(field: string, text: string): void {
  if (text !== "") checkText(field, text, 0, MAX_NAME_BYTES);
}

export function checkText(field: string, text: string, least: number, most: number): void {
  if (!text.isWellFormed()) throw invalid(`${field} is not valid UTF-8`);
  // One UTF-16 unit is at most three bytes, so most text needs no counting.
  if (text.length >= least && (text.length * 3 <= most || Buffer.byteLength(text) <= most)) return;
  throw invalid(`${field} is ${Buffer.byteLength(text)} bytes long, and must be ${least} to ${most}`);
}

export function checkAmount(field: string, value: number | undefined): void {
  checkRange(field, value, 0, MAX_AMOUNT);
}

/** A value that is unset passes. */
export function checkRange(field: string, value: number | undefined, least: number, most: number): void {
  if (value === undefined || (value >= least && value <= most && Number.isInteger(value))) return;
  const beyond = Math.abs(value) === Number.MAX_SAFE_INTEGER ? " or beyond" : "";
  throw invalid(`${field} is ${value}${beyond}, and must be an integer from ${least} to ${most}`);
}

export function invalid(message: string): WeirError {
  return new WeirError("INVALID_FIELD", message);
}
