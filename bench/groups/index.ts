import type { Group } from "../report/report.js";
import { stream } from "./stream.js";
import { unary } from "./unary.js";

export const GROUPS: readonly Group[] = [stream, unary];
