import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Child } from "@slipstream/cluster/local";
import { afterAll } from "vitest";

const PATIENCE_MS = 180_000;

/** This test file's own. */
const scratch = mkdtempSync(join(tmpdir(), "slipstream-deploy-"));
const daemons: Daemon[] = [];
afterAll(async () => {
  await Promise.all(daemons.map((daemon) => daemon.kill()));
  rmSync(scratch, { recursive: true, force: true });
});

export function newFolder(name: string): string {
  return mkdtempSync(join(scratch, `${name}-`));
}

/** Resolves to the standard output. A failure's message holds the standard error. */
export async function exec(command: string, args: string[], { input = "", ...options } = {}): Promise<string> {
  const running = promisify(execFile)(command, args, { maxBuffer: 2 ** 26, ...options });
  // A program that takes no input may have ended before this is written.
  running.child.stdin.on("error", () => {}).end(input);
  return (await running).stdout;
}

/** A program that runs until the test file ends. */
export class Daemon {
  readonly child: Child;
  output = "";
  /** Such as "with status 0". */
  ending: string | undefined;

  constructor(command: string, args: string[], env?: NodeJS.ProcessEnv) {
    const onLine = (line) => {
      this.output += `${line}\n`;
    };
    this.child = new Child({ command, args, env, onLine });
    void this.child.ended.then((how) => {
      this.ending = how;
    });
    daemons.push(this);
  }

  /** Resolves to the check's first true value. A check that throws has not passed yet. */
  async until<Value>(check: () => Value | Promise<Value>): Promise<Value> {
    let problem = "";
    for (
      const startMs = performance.now();
      performance.now() - startMs < PATIENCE_MS && !this.ending;
      await sleep(100)
    ) {
      try {
        const value = await check();
        if (value) return value;
      } catch (error) {
        problem = error.message;
      }
    }
    throw new Error(
      `it ${this.ending ? `ended ${this.ending}` : "took too long"}: ${problem}\n${this.output.slice(-3000)}`,
    );
  }

  async kill(): Promise<void> {
    if (!this.ending) process.kill(-this.child.pid, "SIGKILL");
    await this.child.ended;
  }
}
