import { createRequire } from "node:module";

export const { version: VERSION } = createRequire(import.meta.url)("weir-grpc/package.json") as {
  version: string;
};
