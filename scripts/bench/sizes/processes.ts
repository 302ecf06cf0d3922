import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { COMMAND } from "../../shared/role.ts";

const PRINT_STATUS = `data:text/javascript,import { readFileSync } from "node:fs";
  process.on("exit", () => console.error(readFileSync("/proc/self/status", "utf8")))`;

function peakIn(status: string): number {
  return (Number(/VmHWM:\s*(\d+)/.exec(status)?.[1]) * 1024) / 1e6;
}

/** The most that a process has held in memory, since it started or since `forgetPeak`. */
export function peakMegabytes(pid: number | undefined): number {
  return peakIn(readFileSync(`/proc/${pid}/status`, "utf8"));
}

export function forgetPeak(pid: number | undefined): void {
  writeFileSync(`/proc/${pid}/clear_refs`, "5");
}

/** Runs `slipstream` to its end, and gives its peak memory in MB. */
export async function runCommand(args: readonly string[], { input = "", env = {} } = {}): Promise<number> {
  const options = { env: { ...process.env, ...env } };
  const running = promisify(execFile)(process.execPath, ["--import", PRINT_STATUS, COMMAND, ...args], options);
  running.child.stdin?.end(input);
  return peakIn((await running).stderr);
}
