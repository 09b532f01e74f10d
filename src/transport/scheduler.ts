import { MAX_CALLS_PER_CONNECTION } from "../core/bounds.js";

/** What an item or a message weighs beside its bytes. Weight stands for both time and memory. */
export const ITEM_WEIGHT = 256;
/** Up to this, a message costs about what its call does. */
export const SMALL_BYTES = 1024;
/** What the calls that are not small may run in one turn, between them: about two thousand items. */
const TURN_WEIGHT = 2048 * ITEM_WEIGHT;
/** Of one connection's calls. The rest wait for the next turn, by when some may have been cancelled. */
const TURN_TASKS = 64;
/** Before a message is decoded, each of its bytes is taken to weigh this much. */
const WEIGHT_PER_BYTE = 8;
/** The turns of the event loop that a reply takes to be committed and written, or a hang-up to be noticed. */
const SETTLING_TURNS = 4;

/** A call that may have a message to run. */
export interface Task {
  readonly connection: Flow;
  /** It costs about what any call does, and so waits for no other. */
  readonly isSmall: boolean;
  readonly nextBytes: number;
  /** False once it has nothing more to run. */
  isLive(): boolean;
  /** Reads what has come, and says whether there is a message to run. */
  poll(): boolean;
  /** Runs one message, or a few small ones, and returns their weight. */
  run(): number;
}

/** One connection's tasks that are not small, in order. */
export interface Flow {
  tasks: Task[];
  /** The weight that it has run, on a scale that all flows share. */
  served: number;
  /** The last turn in which it had tasks of any size, and how many. */
  lastTurn: number;
  turnTasks: number;
  /** False while its caller has too many replies to read. */
  readonly canRun: boolean;
}

/**
 * Runs messages at the end of a turn of the event loop. By then all that the turn read has been seen, so
 * a call that was cancelled is not charged, and the rest share a batch, a commit and a system call.
 *
 * Small calls run at once. The others get a bounded part of each turn, which goes to the connection
 * that has had the least: fair queueing, so a caller with much to send delays mostly itself.
 */
export class Scheduler {
  private arrived: Task[] = [];
  private readonly flows = new Set<Flow>();
  /** Where a flow that was idle starts, so that idling earns it no credit. */
  private served = 0;
  private turn = 0;
  private isTurnDue = false;
  private turnsForSmallOnly = 0;
  private turnsForNone = 0;

  constructor(private readonly onTurn: (tasks: number) => void) {}

  add(task: Task): void {
    this.arrived.push(task);
    this.wake();
  }

  /** A flow may be able to run again. */
  readonly wake = (): void => {
    if (this.isTurnDue || this.arrived.length + this.flows.size === 0) return;
    this.isTurnDue = true;
    setImmediate(this.takeTurn);
  };

  /** After a pause, callers may have hung up behind their requests. Nothing runs until that has been read. */
  settle(): void {
    this.turnsForNone = SETTLING_TURNS;
  }

  private readonly takeTurn = (): void => {
    this.isTurnDue = false;
    if (this.turnsForNone > 0) {
      this.turnsForNone--;
      return this.wake();
    }
    this.onTurn(this.arrived.length);
    this.turn++;
    const { arrived } = this;
    this.arrived = [];
    for (const task of arrived) {
      if (this.countTask(task.connection) > TURN_TASKS) this.add(task);
      else if (!task.poll()) continue;
      else if (task.isSmall) task.run();
      else this.enqueue(task);
    }
    if (this.turnsForSmallOnly > 0) {
      this.turnsForSmallOnly--;
      return this.wake();
    }
    if (this.flows.size > 0) this.runFlows();
  };

  private countTask(flow: Flow): number {
    if (flow.lastTurn !== this.turn) flow.turnTasks = 0;
    flow.lastTurn = this.turn;
    return ++flow.turnTasks;
  }

  private enqueue(task: Task): void {
    const flow = task.connection;
    // While a flow cannot run, the calls that were cancelled would pile up.
    if (flow.tasks.length > 2 * MAX_CALLS_PER_CONNECTION) {
      flow.tasks = flow.tasks.filter((each) => each.isLive());
    }
    if (flow.tasks.push(task) > 1) return;
    flow.served = Math.max(flow.served, this.served);
    this.flows.add(flow);
  }

  private runFlows(): void {
    for (let left = TURN_WEIGHT; left > 0;) {
      const flow = this.nextFlow();
      if (!flow) return;
      const task = flow.tasks.shift()!;
      if (flow.tasks.length === 0) this.flows.delete(flow);
      this.served = Math.max(this.served, flow.served);
      const weight = task.run();
      flow.served += weight;
      left -= weight;
      // A message cannot be split. After a long one, those who waited get their replies before the next.
      if (weight > TURN_WEIGHT) this.turnsForSmallOnly = SETTLING_TURNS;
    }
    this.wake();
  }

  /** The one that would have had the least, once its next task had run. */
  private nextFlow(): Flow | undefined {
    let next: Flow | undefined;
    let least = Infinity;
    for (const flow of this.flows) {
      const after = flow.served + flow.tasks[0]!.nextBytes * WEIGHT_PER_BYTE;
      if (after < least && flow.canRun) [next, least] = [flow, after];
    }
    return next;
  }
}
