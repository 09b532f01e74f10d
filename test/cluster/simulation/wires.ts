import type { Dial } from "../../../src/cluster/peer-link.js";
import type { AcceptPeer, Pipe } from "../../../src/owner/store.js";
import type { Random } from "../../support/random.js";
import type { Process, Scheduler } from "./scheduler.js";

/** As gRPC's keep-alive: a ping now and then, and so long to answer it. */
const [PING_MS, PONG_MS] = [2000, 5000];

/** The state of the network between one process and another that it dials. */
export class Route {
  cutUntilMs = 0;
  /** In each direction, besides a little jitter. */
  delayMs = 0;
}

export interface Listener {
  readonly process: Process;
  readonly accept: AcceptPeer;
}

/** The network. Like TCP, it keeps each connection's order, and holds messages up while their route is cut. */
export class Wires {
  private readonly routes = new Map<string, Route>();
  private readonly onDeath = new Map<Process, Set<() => void>>();

  constructor(
    private readonly scheduler: Scheduler,
    private readonly random: Random,
  ) {}

  route(from: string, to: string) {
    const name = `${from} ${to}`;
    if (!this.routes.has(name)) this.routes.set(name, new Route());
    return this.routes.get(name)!;
  }

  /** One direction of a connection. It runs each thing that it is given at the far end. */
  wire(route: Route, to: Process) {
    let lastAtMs = 0;
    return (arrive: () => void) => {
      const delayMs = route.delayMs + (1 + this.random.below(20)) / 10;
      lastAtMs = Math.max(lastAtMs, Math.max(this.scheduler.nowMs, route.cutUntilMs) + delayMs);
      this.scheduler.at(lastAtMs, to, arrive);
    };
  }

  /** The system closes a dead process's connections. */
  kill(process: Process) {
    process.isDead = true;
    for (const hangUp of this.onDeath.get(process) ?? []) hangUp();
  }

  dialer(from: Process, listenerAt: (address: string) => Listener): Dial {
    return ({ address }, onFrame, onEnd) => {
      const { process: to, accept } = listenerAt(address);
      const route = this.route(from.name, address);
      const [forth, back] = [this.wire(route, to), this.wire(route, from)];
      let farEnd: Pipe | undefined;
      const hangUp = () => {
        forth(() => farEnd?.close());
        back(() => onEnd("the connection was closed"));
        for (const process of [from, to]) this.onDeath.get(process)!.delete(hangUp);
        clearTimeout(keepAlive);
      };
      const ping = () => {
        const isLate = Math.max(route.cutUntilMs, to.pausedUntilMs) > this.scheduler.nowMs + PONG_MS;
        keepAlive = isLate ? setTimeout(() => onEnd("a ping timed out"), PONG_MS) : setTimeout(ping, PING_MS);
      };
      let keepAlive = setTimeout(ping, PING_MS);
      for (const process of [from, to]) {
        this.onDeath.set(process, (this.onDeath.get(process) ?? new Set()).add(hangUp));
      }

      if (to.isDead) hangUp();
      forth(() => (farEnd = accept({ send: (frame) => back(() => onFrame(frame)), close: hangUp })));
      return { send: (frame) => forth(() => farEnd!.send(frame)), close: hangUp };
    };
  }
}
