#!/usr/bin/env node
import { Command } from "commander";
import { VERSION } from "../node/version.js";
import { serveCommand } from "./serve.js";

await new Command("weir")
  .description("An exact sliding-window rate limiter and hit counter, served over gRPC.")
  .version(VERSION)
  .addCommand(serveCommand())
  .parseAsync();
