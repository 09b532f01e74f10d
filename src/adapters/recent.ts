const GENERATION_SIZE = 5000;

/** A map that keeps only its most recently set entries, so that callers' keys cannot grow it without bound. */
export class Recent<Value> {
  private newer = new Map<string, Value>();
  private older = new Map<string, Value>();

  get(key: string): Value | undefined {
    return this.newer.get(key) ?? this.older.get(key);
  }

  set(key: string, value: Value): void {
    this.newer.set(key, value);
    if (this.newer.size < GENERATION_SIZE) return;
    this.older = this.newer;
    this.newer = new Map();
  }

  delete(key: string): void {
    this.newer.delete(key);
    this.older.delete(key);
  }
}
