import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export type Files = Record<string, string | Buffer>;

/** A new folder that goes when the script ends, even by an error or Ctrl-C. */
export function scratchFolder(prefix = join(tmpdir(), "slipstream-scratch-")): string {
  const path = mkdtempSync(prefix);
  process.on("exit", () => rmSync(path, { recursive: true, force: true }));
  process.on("SIGINT", () => process.exit(130));
  return path;
}

export function writeFolder(path: string, files: Files): string {
  mkdirSync(path, { recursive: true });
  for (const [name, content] of Object.entries(files)) writeFileSync(join(path, name), content);
  return path;
}
