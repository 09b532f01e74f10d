/** What Linux's /proc says of a process and its descendants. */
import { readdirSync, readFileSync, readlinkSync } from "node:fs";

/** 127.0.0.1, as /proc/net writes it for IPv4 and for IPv6. */
const LOOPBACK = /^(0000000000000000FFFF0000)?0100007F:/;

export function allowedCores(): number[] {
  const ranges = statusField("self", "Cpus_allowed_list").split(",");
  return ranges.flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number) as [number, number?];
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
}

export function cpuSeconds(pids: readonly number[]): number {
  const nanoseconds = withDescendants(pids).flatMap((pid) =>
    readdirSync(`/proc/${pid}/task`).map(
      (task) => parseInt(read(`/proc/${pid}/task/${task}/schedstat`)) || 0,
    ),
  );
  return nanoseconds.reduce((sum, each) => sum + each, 0) / 1e9;
}

export function residentBytes(pids: readonly number[]): number {
  return withDescendants(pids).reduce((sum, pid) => sum + parseInt(statusField(pid, "VmRSS")) * 1024, 0);
}

/** The most that one process has had resident; NaN once it has gone. */
export function peakBytes(pid: number): number {
  return parseInt(statusField(pid, "VmHWM")) * 1024;
}

/** Throws if the process has a TCP or UDP socket, listening or connected, that is not on loopback. */
export function checkOnLoopback(pid: number): void {
  const open = readdirSync(`/proc/${pid}/fd`).map((fd) =>
    unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`)),
  );
  for (const table of ["tcp", "tcp6", "udp", "udp6"]) {
    for (const line of read(`/proc/net/${table}`).split("\n")) {
      const { 1: local = "", 9: inode = "" } = line.trim().split(/\s+/);
      if (open.includes(`socket:[${inode}]`) && !LOOPBACK.test(local)) {
        throw new Error(`${statusField(pid, "Name")} has a ${table} socket beyond loopback: ${local}`);
      }
    }
  }
}

function withDescendants(pids: readonly number[]): number[] {
  if (pids.length === 0) return [];
  const everyPid = readdirSync("/proc").map(Number).filter(Number.isInteger);
  const children = everyPid.filter((pid) => pids.includes(parseInt(statusField(pid, "PPid"))));
  return [...pids, ...withDescendants(children)];
}

function statusField(pid: number | "self", name: string): string {
  return new RegExp(`^${name}:\\s*(.*)`, "m").exec(read(`/proc/${pid}/status`))?.[1] ?? "";
}

function read(path: string): string {
  return unlessGone(() => readFileSync(path, "utf8"));
}

/** A process, a thread or a descriptor may go between being listed and being read. */
function unlessGone(look: () => string): string {
  try {
    return look();
  } catch {
    return "";
  }
}
