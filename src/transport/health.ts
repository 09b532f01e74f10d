import {
  HealthCheckRequest,
  HealthCheckResponse,
  HealthListRequest,
  HealthListResponse,
  HealthService,
  HealthCheckResponse_ServingStatus as Status,
} from "../../generated/grpc/health/v1/health.js";
import { decode, encode, malformed } from "../api/codec.js";
import { method } from "../api/operations.js";
import { WeirError } from "../core/errors.js";
import type { Duplex, DuplexCaller, DuplexHandler } from "./duplex-call.js";
import { unary, type Endpoint } from "./endpoints.js";

/** gRPC's standard health service. All of a node's services are up or down together, and need no token to say so. */
export class Health {
  readonly methods: readonly (Endpoint | Duplex)[] = [
    unary(method(HealthService.check, HealthCheckRequest, HealthCheckResponse), "anyone", ({ service }) => {
      if (this.names.includes(service)) return Promise.resolve({ status: this.status });
      throw new WeirError("SERVICE_NOT_FOUND", "there is no health check by that name");
    }),
    unary(method(HealthService.list, HealthListRequest, HealthListResponse), "anyone", () =>
      Promise.resolve({
        statuses: Object.fromEntries(this.names.map((name) => [name, { status: this.status }])),
      }),
    ),
    { path: HealthService.watch.path, role: "anyone", accept: (caller) => this.watch(caller) },
  ];

  private status: Status = Status.NOT_SERVING;
  private readonly watchers = new Set<DuplexCaller>();

  /** The empty name stands for the whole server. */
  constructor(private readonly names: readonly string[]) {}

  setServing(isServing: boolean): void {
    const status = isServing ? Status.SERVING : Status.NOT_SERVING;
    if (status === this.status) return;
    this.status = status;
    for (const watcher of this.watchers) watcher.reply(encode(HealthCheckResponse, { status }));
  }

  private watch(caller: DuplexCaller): DuplexHandler {
    let hasAsked = false;
    return {
      onMessage: (message) => {
        const isKnown = this.names.includes(decode(HealthCheckRequest, message).service);
        hasAsked = true;
        if (isKnown) this.watchers.add(caller);
        caller.reply(encode(HealthCheckResponse, { status: isKnown ? this.status : Status.SERVICE_UNKNOWN }));
      },
      onHalfClose() {
        if (!hasAsked) caller.close(malformed("the call ended without it"));
      },
      onClose: () => void this.watchers.delete(caller),
    };
  }
}
