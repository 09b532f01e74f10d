// Health and reflection, from the libraries that grpc-js has for them.
import { BinaryReader } from "@bufbuild/protobuf/wire";
import type { MethodDefinition, Server, ServiceDefinition } from "@grpc/grpc-js";
import type { PackageDefinition } from "@grpc/proto-loader";
import { ReflectionService } from "@grpc/reflection";
import { HealthImplementation } from "grpc-health-check";
import { EventEmitter } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { AS_BYTES, malformed } from "../api/codec.js";
import type { Role } from "../api/context.js";
import { WeirError } from "../core/errors.js";
import type { Duplex } from "./duplex-call.js";
import { unary, type Endpoint } from "./endpoints.js";

const HEALTH_SERVICE = "grpc.health.v1.Health";

type Definition = MethodDefinition<unknown, unknown>;
/** A grpc-js handler, of any kind of call. */
type Handler = (
  call: object,
  reply?: (error: { code: number; details: string } | null, response: unknown) => void,
) => void;

export class StandardServices {
  readonly methods: (Endpoint | Duplex)[];
  private readonly health = new HealthImplementation();
  private readonly healthNames: readonly string[];

  /** `healthAliases` are names for health checks besides the services' own. */
  constructor(services: readonly string[], healthAliases: readonly string[]) {
    this.healthNames = ["", ...services, ...healthAliases];
    this.setServing(false);
    this.methods = [
      ...methodsOf(this.health, "anyone"),
      ...methodsOf(reflectionOf([...services, HEALTH_SERVICE]), "caller"),
    ];
  }

  setServing(isServing: boolean): void {
    for (const name of this.healthNames) this.health.setStatus(name, isServing ? "SERVING" : "NOT_SERVING");
  }
}

/**
 * Serves the descriptors that buf compiled. Those that proto-loader rebuilds from the same files lose
 * `optional`, the JSON names and the comments, all of which grpcurl needs.
 */
function reflectionOf(services: string[]): ReflectionService {
  const reader = new BinaryReader(readFileSync(createRequire(import.meta.url).resolve("#descriptors")));
  const fileDescriptorProtos: Buffer[] = [];
  // A FileDescriptorSet is one repeated field.
  while (reader.pos < reader.len) {
    reader.tag();
    fileDescriptorProtos.push(Buffer.from(reader.bytes()));
  }
  const definition = { files: { fileDescriptorProtos } } as unknown as PackageDefinition;
  return new ReflectionService(definition, { services });
}

/** What a library would add to a grpc-js server. */
function methodsOf(
  library: { addToServer(server: Pick<Server, "addService">): void },
  role: Role,
): (Endpoint | Duplex)[] {
  const methods: (Endpoint | Duplex)[] = [];
  library.addToServer({
    addService(service: ServiceDefinition, handlers) {
      for (const [name, definition] of Object.entries(service)) {
        const handler = (handlers[name] ?? handlers[definition.originalName!]) as Handler;
        methods.push((definition.responseStream ? duplexOf : endpointOf)(definition, role, handler));
      }
    },
  });
  return methods;
}

function endpointOf(definition: Definition, role: Role, handler: Handler): Endpoint {
  return unary(
    { path: definition.path, input: AS_BYTES, output: AS_BYTES },
    role,
    (message) =>
      new Promise((resolve, reject) => {
        handler({ request: requestIn(message, definition) }, (error, response) => {
          if (error)
            reject(new WeirError("SERVICE_NOT_FOUND", "there is no health check by that name", error.code));
          else resolve(definition.responseSerialize(response));
        });
      }),
  );
}

/** The handler gets as much of a grpc-js call as these libraries use. */
function duplexOf(definition: Definition, role: Role, handler: Handler): Duplex {
  return {
    path: definition.path,
    role,
    accept(caller) {
      const call = Object.assign(new EventEmitter(), {
        request: undefined as unknown,
        write: (response: unknown) => caller.reply(definition.responseSerialize(response)),
        end: () => caller.close(),
      });
      if (definition.requestStream) handler(call);
      return {
        onMessage(message) {
          const request = requestIn(message, definition);
          if (definition.requestStream) call.emit("data", request);
          else if (call.request === undefined) handler(Object.assign(call, { request }));
        },
        onHalfClose() {
          if (definition.requestStream || call.request !== undefined) call.emit("end");
          else caller.close(malformed("the call ended without it"));
        },
        onClose: () => void call.emit("cancelled"),
      };
    },
  };
}

function requestIn(message: Buffer, { requestDeserialize }: Definition): unknown {
  try {
    return requestDeserialize(message);
  } catch (cause) {
    throw malformed(cause);
  }
}
