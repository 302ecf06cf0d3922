import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { decodeText, SlipstreamError } from "@slipstream/protocol";
import type { Logger } from "../logger.ts";

const POLL_MS = 1000;

/** Small files that an operator may replace while a server runs, and what they mean. */
export class WatchedFiles<Value> {
  readonly #paths: readonly string[];
  readonly #parse: (texts: string[]) => Value;
  #applied: string | undefined;

  /** `parse` throws a `SlipstreamError` that quotes none of the text. */
  constructor(paths: readonly string[], parse: (texts: string[]) => Value) {
    this.#paths = paths;
    this.#parse = parse;
  }

  async load(): Promise<Value> {
    const texts = await this.#read();
    this.#applied = JSON.stringify(texts);
    return this.#parse(texts);
  }

  /**
   * Reads the files for as long as the process lives, which also follows a swapped link, as in a mounted secret. A
   * change counts once two reads agree, so that a half-written file is passed over. A bad one is logged and ignored.
   */
  async watch(apply: (value: Value) => void, logger: Logger): Promise<never> {
    let previous = this.#applied;
    for (;;) {
      await sleep(POLL_MS, undefined, { ref: false });
      const found = await this.#read().catch((error: SlipstreamError) => error.message);
      const current = JSON.stringify(found);
      const isSettled = current === previous;
      previous = current;
      if (!isSettled || current === this.#applied) continue;
      this.#applied = current;
      try {
        if (typeof found === "string") throw new SlipstreamError("invalid_argument", found);
        apply(this.#parse(found));
        logger.info({}, `reloaded ${this.#paths.join(" and ")}`);
      } catch (error) {
        if (!(error instanceof SlipstreamError)) throw error;
        logger.error({}, `${error.message}; what was loaded before stays in use`);
      }
    }
  }

  #read(): Promise<string[]> {
    const texts = this.#paths.map(async (path) => {
      const bytes = await readFile(path).catch((cause: Error) => {
        throw new SlipstreamError("invalid_argument", `cannot read ${path}: ${cause.message}`, { cause });
      });
      return decodeText(bytes, path);
    });
    return Promise.all(texts);
  }
}
