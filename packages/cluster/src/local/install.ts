import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { SlipstreamError } from "@slipstream/protocol";

/** For each package manager, the commands that install a package, and whether they need root. */
const MANAGERS = {
  "apt-get": { root: true, steps: (name: string) => [["update"], ["install", "-y", name]] },
  dnf: { root: true, steps: (name: string) => [["install", "-y", name]] },
  apk: { root: true, steps: (name: string) => [["add", name]] },
  brew: { root: false, steps: (name: string) => [["install", name]] },
};
type Manager = keyof typeof MANAGERS;

/** Debian puts servers here, which is on root's PATH alone. */
const SERVER_FOLDERS = ["/usr/local/sbin", "/usr/sbin"];

export interface SystemProgram {
  readonly command: string;
  readonly packages: Readonly<Record<Manager, string>>;
  readonly homepage: string;
}

/** The program's path. If it is missing, the error gives the command that installs it. */
export function requireProgram(program: SystemProgram): string {
  const path = locate(program.command);
  if (path) return path;
  const steps = installSteps(program, ["sudo"]).map((step) => step.join(" "));
  const advice = steps.length > 0 ? `run: ${steps.join(" && ")}` : `get it from ${program.homepage}`;
  throw new SlipstreamError("not_found", `${program.command} is not installed; ${advice}`);
}

/** Installs a missing program where that needs no password, and otherwise throws as `requireProgram` does. */
export function installProgram(program: SystemProgram): void {
  if (locate(program.command)) return;
  for (const [command = "", ...args] of installSteps(program, ["sudo", "--non-interactive"])) {
    if (spawnSync(command, args, { stdio: ["ignore", "inherit", "inherit"] }).status !== 0) break;
  }
  requireProgram(program);
}

function locate(command: string): string | undefined {
  const folders = [...(process.env.PATH?.split(delimiter) ?? []), ...SERVER_FOLDERS].filter(Boolean);
  return folders.map((folder) => join(folder, command)).find(existsSync);
}

function installSteps(program: SystemProgram, sudo: readonly string[]): string[][] {
  const manager = (Object.keys(MANAGERS) as Manager[]).find(locate);
  if (!manager) return [];
  const { root, steps } = MANAGERS[manager];
  const prefix = root && process.getuid?.() !== 0 ? sudo : [];
  return steps(program.packages[manager]).map((args) => [...prefix, manager, ...args]);
}
