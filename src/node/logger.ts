import { pino, type LevelWithSilent, type Logger } from "pino";

/** One JSON object to a line, on standard output. */
export function createLogger(level: LevelWithSilent): Logger {
  return pino({
    level,
    base: { pid: process.pid },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  });
}
