/** Bytes that a process's connections share. */
export class Budget {
  constructor(
    public freeBytes: number,
    readonly onFreed: () => void,
  ) {}
}

/**
 * What one connection holds of a budget. It may hold no more than it leaves free, so a greedy one gets
 * half, the next a quarter, and there is still room for whoever comes with less.
 */
export class Share {
  heldBytes = 0;

  constructor(private readonly budget: Budget) {}

  hasRoomFor(bytes: number): boolean {
    return this.heldBytes + bytes <= this.budget.freeBytes - bytes;
  }

  /** Takes bytes, whether or not there is room; or with a negative number, gives them back. */
  add(bytes: number): void {
    this.heldBytes += bytes;
    this.budget.freeBytes -= bytes;
    if (bytes < 0) this.budget.onFreed();
  }
}
