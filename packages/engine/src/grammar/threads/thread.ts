import { Worker } from "node:worker_threads";
import { packagePath } from "@slipstream/protocol";
import type { Answer, Call, Opening, Query, ThreadSettings } from "./messages.ts";

const CACHED_GRAMMARS = 64;
const TICK_MS = 1000;

/** Whoever has a cursor on a thread. */
export interface CursorOwner {
  readonly tenant: string;
  /** The thread has ended. It has a `cause` if it was working for this cursor alone. */
  lost(cause: Error | "overran" | undefined): void;
}

interface Pending {
  readonly call: Call;
  readonly compiles: boolean;
  answered(answers: readonly Answer[]): void;
}

/** An engine's end of one grammar thread. If the thread fails or overruns, its calls are never answered. */
export class GrammarThread {
  readonly owners = new Map<number, CursorOwner>();
  readonly #worker: Worker;
  readonly #timeoutMs: number;
  readonly #onEnd: () => void;
  /** Least recently used first. */
  readonly #keys = new Set<string>();
  readonly #pending: Pending[] = [];
  /** The thread hears of these two with the next call. */
  #closedCursors: number[] = [];
  #droppedKeys: string[] = [];
  #cursorCount = 0;
  #compiles = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(settings: ThreadSettings, timeoutMs: number, onEnd: () => void) {
    this.#timeoutMs = timeoutMs;
    this.#onEnd = onEnd;
    // XGrammar prints its errors, which may quote a schema.
    this.#worker = new Worker(packagePath("dist/grammar-thread.js"), {
      workerData: settings,
      stderr: true,
      execArgv: [],
    });
    this.#worker.stderr.resume();
    this.#worker.on("message", (answers: Answer[]) => this.#settle(answers));
    // The error can overtake answers, which would blame an earlier call. All have come by the exit.
    this.#worker.on("error", (error: Error) => this.#worker.once("exit", () => this.#end(error)));
  }

  /** While it is, its cursors wait. */
  get isCompiling(): boolean {
    return this.#compiles > 0;
  }

  holds(key: string): boolean {
    return this.#keys.has(key);
  }

  /** Returns the new cursor, which is moved over `tokens`. */
  open(owner: CursorOwner, opening: Opening, tokens: readonly number[], answered: Pending["answered"]): number {
    const cursor = this.#cursorCount++;
    this.owners.set(cursor, owner);
    const compiles = !this.#keys.delete(opening.key);
    this.#keys.add(opening.key);
    for (const key of [...this.#keys].slice(0, -CACHED_GRAMMARS)) this.#drop(key);
    this.#send({ opening, queries: [{ cursor, tokens, drafts: [] }] }, compiles, answered);
    return cursor;
  }

  query(queries: readonly Query[], answered: Pending["answered"]): void {
    this.#send({ queries }, false, answered);
  }

  closeCursor(cursor: number): void {
    if (this.owners.delete(cursor)) this.#closedCursors.push(cursor);
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#worker
      .removeAllListeners("message")
      .removeAllListeners("error")
      .removeAllListeners("exit")
      .on("error", () => {});
    void this.#worker.terminate();
  }

  #drop(key: string): void {
    if (this.#keys.delete(key)) this.#droppedKeys.push(key);
  }

  #send(parts: Pick<Call, "opening" | "queries">, compiles: boolean, answered: Pending["answered"]): void {
    const call = { ...parts, closedCursors: this.#closedCursors, droppedKeys: this.#droppedKeys };
    this.#closedCursors = [];
    this.#droppedKeys = [];
    if (compiles) this.#compiles++;
    if (this.#pending.push({ call, compiles, answered }) === 1) this.#watch();
    this.#worker.postMessage(call);
  }

  #settle(answers: readonly Answer[]): void {
    const { call, compiles, answered } = this.#pending.shift() as Pending;
    if (compiles) this.#compiles--;
    if (compiles && call.opening && answers.some((answer) => "refusal" in answer)) this.#drop(call.opening.key);
    this.#watch();
    answered(answers);
  }

  /** Gives the oldest call its time, in ticks, so that a pause of the whole process is not held against it. */
  #watch(leftMs = this.#timeoutMs): void {
    clearTimeout(this.#timer);
    if (this.#pending.length === 0) return;
    const tickMs = Math.min(leftMs, TICK_MS);
    this.#timer = setTimeout(() => (leftMs > tickMs ? this.#watch(leftMs - tickMs) : this.#end("overran")), tickMs);
  }

  #end(cause: Error | "overran"): void {
    this.close();
    this.#onEnd();
    const queries = this.#pending[0]?.call.queries;
    const culprit = queries?.length === 1 ? queries[0]?.cursor : undefined;
    for (const [cursor, owner] of [...this.owners]) owner.lost(cursor === culprit ? cause : undefined);
  }
}
