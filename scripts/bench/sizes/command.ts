import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { megabytesIn } from "../../shared/process-usage.ts";
import { COMMAND } from "../../shared/role.ts";

const PRINT_STATUS = `data:text/javascript,import { readFileSync } from "node:fs";
  process.on("exit", () => console.error(readFileSync("/proc/self/status", "utf8")))`;

/** Runs `slipstream` to its end, and gives its peak memory in MB. */
export async function runCommand(args: readonly string[], { input = "", env = {} } = {}): Promise<number> {
  const options = { env: { ...process.env, ...env } };
  const running = promisify(execFile)(process.execPath, ["--import", PRINT_STATUS, COMMAND, ...args], options);
  running.child.stdin?.end(input);
  return megabytesIn((await running).stderr, "VmHWM");
}
