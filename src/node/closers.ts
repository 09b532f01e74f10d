/** Things to close, in the reverse of the order in which they were opened. */
export class Closers {
  private readonly stack: { close(): unknown }[] = [];

  add<Thing extends { close(): unknown }>(thing: Thing): Thing {
    this.stack.push(thing);
    return thing;
  }

  async close(): Promise<void> {
    for (let thing; (thing = this.stack.pop());) await thing.close();
  }

  /** Runs a start-up. If it fails, what it had opened is closed. */
  static async guard<Result>(start: (closers: Closers) => Promise<Result>): Promise<Result> {
    const closers = new Closers();
    try {
      return await start(closers);
    } catch (error) {
      await closers.close();
      throw error;
    }
  }
}
