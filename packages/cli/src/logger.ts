import { type Logger, pino } from "pino";

export type { Logger };

/** Takes a line of pino's JSON, this process's or a child's. A collector gets it as it is, and a person gets text. */
export function writeLogLine(line: string): void {
  process.stderr.write(process.stderr.isTTY && line.startsWith('{"level"') ? readable(line) : line);
}

export function createLogger(level: string): Logger {
  const formatters = { level: (label: string) => ({ level: label }) };
  const options = { level, formatters, base: { pid: process.pid }, timestamp: pino.stdTimeFunctions.isoTime };
  return pino(options, { write: writeLogLine });
}

function readable(line: string): string {
  const { level, time, msg, pid: _pid, ...fields } = JSON.parse(line);
  const details = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  return `${new Date(time).toTimeString().slice(0, 8)} ${level.padEnd(5)} ${msg}${details.join("")}\n`;
}
