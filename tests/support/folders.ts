import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** A new folder, which goes when the test ends. Outside a test, pass `afterAll`. */
export function scratchFolder(atEnd: (remove: () => void) => void = onTestFinished): string {
  const folder = mkdtempSync(join(tmpdir(), "slipstream-test-"));
  atEnd(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
