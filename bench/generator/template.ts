import { ID_DIGITS, keyOf, type Load, type Rule } from "./load.js";

/** A fixed-width place in an encoded check, which takes something made from the check's id. */
export interface Slot {
  readonly marker: string | Buffer;
  write(bytes: Buffer, offset: number, id: number): void;
}

/** "0000" to "9999", each as one word. */
const FOUR_DIGITS = Uint32Array.from({ length: 10_000 }, (_, value) =>
  Buffer.from(`${value}`.padStart(4, "0")).readUInt32LE(),
);

export function writeFourDigits(bytes: Buffer, offset: number, value: number): void {
  bytes.writeUInt32LE(FOUR_DIGITS[value]!, offset);
}

export const KEY_SLOT = {
  marker: "#".repeat(ID_DIGITS),
  write(bytes, offset, id) {
    writeFourDigits(bytes, offset, Math.floor(id / 10_000));
    writeFourDigits(bytes, offset + 4, id % 10_000);
  },
} satisfies Slot;

let lastRequestId = 0;

/** Makes every request's id different, whatever its key. */
export const ID_SLOT = {
  marker: "%".repeat(ID_DIGITS),
  write: (bytes, offset) => KEY_SLOT.write(bytes, offset, ++lastRequestId % 10 ** ID_DIGITS),
} satisfies Slot;

/** As long as a UUID. */
export const BLANK_ID = `${ID_SLOT.marker}-5c1e-4b7a-9d03-7f2a6e48b1c9`;

/** A key with a slot where its id goes. */
export function blankKey(rule: Rule): string {
  return keyOf(KEY_SLOT.marker, rule);
}

/** A message that is encoded once. Writing ids into it costs far less than any server takes to read it. */
export class Template {
  private readonly places: { slot: Slot; offsets: number[] }[];

  constructor(
    private readonly bytes: Buffer,
    slots: readonly Slot[] = [KEY_SLOT],
  ) {
    this.places = slots.map((slot) => {
      const offsets = [];
      for (let at = 0; (at = bytes.indexOf(slot.marker, at)) >= 0; at += slot.marker.length) offsets.push(at);
      return { slot, offsets };
    });
  }

  /** The message for the checks from index `first`. It is good until the next call. */
  fill(idAt: Load["idAt"], first: number): Buffer {
    for (const { slot, offsets } of this.places) {
      for (let item = 0; item < offsets.length; item++) {
        slot.write(this.bytes, offsets[item]!, idAt(first + item));
      }
    }
    return this.bytes;
  }
}
