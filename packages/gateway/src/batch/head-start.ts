import type { Chunk } from "@slipstream/cluster/batches";
import type { ChunkSource, RunChunk } from "./feeder.ts";
import { orderRows } from "./order.ts";
import type { Shape } from "./shape.ts";

/** Rows are put in order this much input at a time, or more. A smaller file is planned whole before any of it runs. */
const WINDOW_BYTES = 2 ** 20;

/** Gives workers the first rows of a large batch while the rest is being planned. It stores nothing. */
export class HeadStart implements ChunkSource {
  readonly #run: RunChunk;
  readonly #taken: Chunk[] = [];
  /** The chunks whose rows have not all ended, each by its first row. */
  readonly #running = new Set<number | undefined>();
  #window: Shape[] = [];
  #windowBytes = 0;
  /** With the next chunk last. */
  #waiting: Chunk[] = [];
  #hasEnded = false;

  constructor(run: RunChunk) {
    this.#run = run;
  }

  /** Rows whose tokens have been saved. */
  add(shapes: readonly Shape[]): void {
    for (const shape of shapes) {
      this.#window.push(shape);
      this.#windowBytes += shape.place.length;
    }
  }

  async heads(): ReturnType<ChunkSource["heads"]> {
    if (!this.#hasEnded && this.#waiting.length === 0 && this.#windowBytes >= WINDOW_BYTES) {
      const window = this.#window;
      [this.#window, this.#windowBytes] = [[], 0];
      this.#waiting = (await orderRows(window)).reverse();
    }
    return this.#hasEnded ? [] : this.#waiting.slice(-1).map(({ bucket, rank }) => ({ bucket, turn: rank }));
  }

  async take(): ReturnType<ChunkSource["take"]> {
    const chunk = this.#hasEnded ? undefined : this.#waiting.pop();
    if (chunk === undefined) return undefined;
    this.#taken.push(chunk);
    const { rows } = chunk;
    this.#running.add(rows[0]?.index);
    const forget = () => void this.#running.delete(rows[0]?.index);
    return { rows, run: (worker, ended) => this.#run(chunk, worker, ended).then(forget) };
  }

  get isBusy(): boolean {
    return this.#running.size > 0;
  }

  runs({ rows }: Chunk): boolean {
    return this.#running.has(rows[0]?.index);
  }

  /** Hands out no more, and gives the chunks that it has handed out. Their rows may still be running. */
  end(): readonly Chunk[] {
    this.#hasEnded = true;
    return this.#taken;
  }
}
