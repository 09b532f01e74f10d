// gRPC's reflection service, over the descriptors that buf compiled, comments included. The library for it
// brings grpc-js and protobuf.js into the heap, which makes every full collection's pause half as long again.
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import {
  ServerReflectionRequest,
  ServerReflectionResponse,
  ServerReflectionService,
} from "../../generated/grpc/reflection/v1/reflection.js";
import { decode, encode } from "../api/codec.js";
import type { Duplex } from "./duplex-call.js";

/** Field numbers in descriptor.proto. Every declaration has its name in the first field. */
const FIELD = { file: 1, name: 1, package: 2, dependency: 3, message: 4, enum: 5, service: 6 };
const NOT_FOUND = { errorResponse: { errorCode: 5, errorMessage: "this server has no such file or symbol" } };

interface ProtoFile {
  readonly bytes: Buffer;
  readonly name: string;
  readonly imports: readonly string[];
  /** The full names of what it declares at its top level. */
  readonly symbols: readonly string[];
}

/** Both versions of the service. It lists `services`, and describes whatever Weir's protos declare. */
export function reflection(services: readonly string[]): Duplex[] {
  const files = readFiles();
  const withImports = (file: ProtoFile): ProtoFile[] => [
    file,
    ...files.filter(({ name }) => file.imports.includes(name)).flatMap(withImports),
  ];
  const declaring = (symbol: string): ProtoFile | undefined =>
    files.find(({ symbols }) => symbols.some((name) => `${symbol}.`.startsWith(`${name}.`)));

  const answer = (request: ServerReflectionRequest): Partial<ServerReflectionResponse> => {
    const {
      listServices,
      allExtensionNumbersOfType: baseTypeName,
      fileByFilename,
      fileContainingSymbol,
    } = request;
    if (listServices !== undefined) {
      return { listServicesResponse: { service: services.map((name) => ({ name })) } };
    }
    // Weir's protos extend nothing.
    if (baseTypeName && declaring(baseTypeName)) {
      return { allExtensionNumbersResponse: { baseTypeName, extensionNumber: [] } };
    }
    const file = fileContainingSymbol
      ? declaring(fileContainingSymbol)
      : files.find(({ name }) => name === fileByFilename);
    if (!file) return NOT_FOUND;
    return {
      fileDescriptorResponse: {
        fileDescriptorProto: [...new Set(withImports(file))].map(({ bytes }) => bytes),
      },
    };
  };

  const { path } = ServerReflectionService.serverReflectionInfo;
  return [path, path.replace(".v1.", ".v1alpha.")].map((path) => ({
    path,
    role: "caller",
    keepsScope: true, // It shows only the protos.
    accept: (caller) => ({
      onMessage(message) {
        const request = decode(ServerReflectionRequest, message);
        caller.reply(
          encode(ServerReflectionResponse, {
            validHost: request.host,
            originalRequest: request,
            ...answer(request),
          }),
        );
      },
      onHalfClose: () => caller.close(),
      onClose: () => undefined,
    }),
  }));
}

/** Weir's protos and their imports, as a `FileDescriptorSet`. */
export function readDescriptors(): Buffer {
  return readFileSync(createRequire(import.meta.url).resolve("#descriptors"));
}

function readFiles(): ProtoFile[] {
  return fieldsOf(readDescriptors(), FIELD.file).map((bytes) => {
    const declarations = [FIELD.message, FIELD.enum, FIELD.service].flatMap((field) =>
      fieldsOf(bytes, field),
    );
    return {
      bytes,
      name: String(fieldsOf(bytes, FIELD.name)),
      imports: fieldsOf(bytes, FIELD.dependency).map(String),
      symbols: declarations.map((each) =>
        [...fieldsOf(bytes, FIELD.package), ...fieldsOf(each, FIELD.name)].join("."),
      ),
    };
  });
}

/** The values of a message's field that holds text or messages. */
function fieldsOf(message: Buffer, field: number): Buffer[] {
  const values: Buffer[] = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len;) {
    const [number, type] = reader.tag();
    if (number === field && type === WireType.LengthDelimited) values.push(reader.bytes() as Buffer);
    else reader.skip(type);
  }
  return values;
}
