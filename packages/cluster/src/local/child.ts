import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";

const STOP_TIMEOUT_MS = 10_000;

/**
 * Runs the command beside a watcher that signals their process group when the pipe from the parent closes.
 * The kernel closes that pipe however the parent ends, so not even SIGKILL leaves an orphan.
 */
const TETHER = 'exec 3<&0; { read -r _ <&3; kill 0; } >/dev/null 2>&1 & exec "$@" </dev/null 3<&-';

export interface ChildOptions {
  readonly command: string;
  readonly args: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  onLine(line: string, stream: "stdout" | "stderr"): void;
}

/** A process that cannot outlive this one. It has its own process group, so Ctrl-C reaches the parent alone. */
export class Child {
  /** Resolves, once all its output has been read, to how it ended: "with status 1" or "by SIGKILL". */
  readonly ended: Promise<string>;
  readonly #process: ChildProcessByStdio<Writable, Readable, Readable>;

  constructor({ command, args, env, onLine }: ChildOptions) {
    this.#process = spawn("/bin/sh", ["-c", TETHER, "sh", command, ...args], { env, detached: true });
    for (const stream of ["stdout", "stderr"] as const) {
      createInterface({ input: this.#process[stream] }).on("line", (line) => onLine(line, stream));
    }
    this.ended = once(this.#process, "close").then(([code, signal]) =>
      signal ? `by ${signal}` : `with status ${code}`,
    );
  }

  get pid(): number | undefined {
    return this.#process.pid;
  }

  signal(name: NodeJS.Signals): void {
    this.#process.kill(name);
  }

  /** SIGTERM, and SIGKILL if that is not enough. */
  async stop(): Promise<void> {
    this.signal("SIGTERM");
    const timer = setTimeout(() => this.signal("SIGKILL"), STOP_TIMEOUT_MS);
    await this.ended;
    clearTimeout(timer);
  }
}
