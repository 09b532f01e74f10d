import { RECEIPT_MS } from "../bounds.js";
import { quote, WeirError } from "../errors.js";
import type { Item } from "../fields.js";
import type { KeyBytes } from "../key-bytes.js";
import { labelFor, RECEIPT } from "../label.js";
import type { Shard } from "../shard.js";
import { StoredValue } from "../stored-value.js";
import type { Moment } from "../timeline.js";

/** By their stored numbers. */
export const OPERATIONS = ["Allow", "Hit", "Refund"] as const;
export const ALLOW = 0;
export const HIT = 1;
export const REFUND = 2;

export const RECEIPT_LABEL = labelFor(RECEIPT, 0);

/** What is kept of a request that had an id and changed something. */
export interface Receipt {
  readonly operation: number;
  /** What it charged, counted or refunded. */
  readonly amount: number;
  readonly isSettled: boolean;
  /** When its lease runs out: from the receipt's last write, and as the caller was told. Zero if it holds no slot. */
  readonly leaseLeftMs: number;
  readonly leaseEnd: number;
  /** The request's fields. A retry has the same. */
  readonly terms: readonly Item[];
  readonly answer: readonly Item[];
}

/** A cursor on receipts. Each is written in the same commit as its change, so a crash keeps both or neither. */
export class Receipts {
  readonly value: StoredValue;

  constructor(private readonly shard: Shard) {
    this.value = new StoredValue(shard.table);
  }

  open(key: KeyBytes, id: string, now: Moment): Receipt | undefined {
    return this.value.open(key.withId(id), RECEIPT_LABEL, now).isLive ? readReceipt(this.value) : undefined;
  }

  /** Throws unless there is room for the receipt that `open` did not find. */
  reserve(contentBytes = 0): void {
    this.shard.claimRoom(this.value.key, contentBytes);
    this.value.checkRoom();
  }

  /**
   * Writes the receipt that was last opened. It never fails: the change that it tells of has been made. `waitMs` is
   * how far ahead the request is booked.
   */
  keep(receipt: Receipt, waitMs = 0): void {
    const { value, shard } = this;
    const lifetimeMs = RECEIPT_MS + Math.max(waitMs, receipt.leaseLeftMs);
    const fields = value.reopen().begin(value.now, false, lifetimeMs, 0);
    fields.number(receipt.operation).number(receipt.amount).number(Number(receipt.isSettled));
    fields.number(receipt.leaseLeftMs).number(receipt.leaseEnd).list(receipt.terms).list(receipt.answer);
    shard.unbounded(() => shard.save(value));
  }

  /**
   * Makes a change once for each id. `change` returns its amount, which is zero if it changed nothing, and then the
   * rest of its answer.
   */
  once<Answer extends [amount: number, ...Item[]]>(
    key: KeyBytes,
    id: string,
    { operation, terms }: Pick<Receipt, "operation" | "terms">,
    now: Moment,
    change: () => Answer,
  ): { answer: Answer; replayed: boolean } {
    const first = this.open(key, id, now);
    if (first) return { answer: answerTo(first, id, operation, terms) as Answer, replayed: true };
    this.reserve();
    const answer = change();
    const [amount] = answer;
    if (amount > 0) {
      this.keep({ operation, amount, isSettled: false, leaseLeftMs: 0, leaseEnd: 0, terms, answer });
    }
    return { answer, replayed: false };
  }
}

export function readReceipt({ fields }: StoredValue): Receipt {
  return {
    operation: fields.number(),
    amount: fields.number(),
    isSettled: fields.number() === 1,
    leaseLeftMs: fields.number(),
    leaseEnd: fields.number(),
    terms: fields.list(),
    answer: fields.list(),
  };
}

/** The first answer, for a request that is the same as the first. Throws for any other. */
export function answerTo(
  first: Receipt,
  id: string,
  operation: number,
  terms: readonly Item[],
): readonly Item[] {
  if (first.operation === operation && terms.every((term, index) => term === first.terms[index])) {
    return first.answer;
  }
  throw new WeirError(
    "REQUEST_ID_REUSED",
    `request_id ${quote(id)} was used on this key for a different ${OPERATIONS[first.operation]!} request`,
  );
}
