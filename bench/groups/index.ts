import type { Group } from "../report/report.js";
import { backup } from "./backup.js";
import { client } from "./client.js";
import { cluster } from "./cluster.js";
import { counter } from "./counter.js";
import { envoy } from "./envoy.js";
import { exactness } from "./exactness.js";
import { failover } from "./failover.js";
import { http } from "./http.js";
import { interfaces } from "./interfaces.js";
import { latency } from "./latency.js";
import { loads } from "./loads.js";
import { longLog } from "./long-log.js";
import { memory } from "./memory.js";
import { metrics } from "./metrics.js";
import { overload } from "./overload.js";
import { policy } from "./policy.js";
import { refund } from "./refund.js";
import { restart } from "./restart.js";
import { rules } from "./rules.js";
import { scale, scaleRedis } from "./scale.js";
import { stream } from "./stream.js";
import { timeouts } from "./timeouts.js";
import { turnover } from "./turnover.js";
import { unary } from "./unary.js";
import { workers } from "./workers.js";

export const GROUPS: readonly Group[] = [
  stream,
  client,
  rules,
  unary,
  timeouts,
  overload,
  workers,
  latency,
  exactness,
  loads,
  counter,
  longLog,
  refund,
  memory,
  scale,
  scaleRedis,
  turnover,
  restart,
  backup,
  policy,
  interfaces,
  metrics,
  envoy,
  http,
  cluster,
  failover,
];
