import { keyOf, type Rule } from "./load.js";
import type { Protocol } from "./protocol.js";

export interface Library {
  allow(key: string): Promise<boolean>;
  close(): unknown;
}

/** A client library, used as an application would: `callers` loops that each await one check at a time. */
export function library(callers: number, open: (port: number, rule: Rule) => Library): Protocol {
  return {
    items: 1,
    connections: 1,
    inFlight: callers,
    connect(port, rule, listener) {
      const client = open(port, rule);
      const reply = (isAllowed: boolean): void => listener.reply(Number(isAllowed));
      const fail = (error: Error): void => listener.fail(error);
      return Promise.resolve({
        send: (idAt, first) => void client.allow(keyOf(idAt(first), rule)).then(reply, fail),
        close: () => client.close(),
      });
    },
  };
}
