import { BinaryReader } from "@bufbuild/protobuf/wire";
import type { Server } from "@grpc/grpc-js";
import type { PackageDefinition } from "@grpc/proto-loader";
import { ReflectionService } from "@grpc/reflection";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

/**
 * Serves the descriptors that buf compiled. Those that proto-loader rebuilds from the same files lose
 * `optional`, the JSON names and the comments, all of which grpcurl needs.
 */
export function addReflection(server: Server, services: string[]): void {
  const reader = new BinaryReader(readFileSync(createRequire(import.meta.url).resolve("#descriptors")));
  const fileDescriptorProtos: Buffer[] = [];
  // A FileDescriptorSet is one repeated field.
  while (reader.pos < reader.len) {
    reader.tag();
    fileDescriptorProtos.push(Buffer.from(reader.bytes()));
  }
  const definition = { files: { fileDescriptorProtos } } as unknown as PackageDefinition;
  new ReflectionService(definition, { services }).addToServer(server);
}
