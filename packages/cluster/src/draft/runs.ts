/** A run of guesses grows a token at a time. These two send only what is new of it, and put it together again. */
import type { DraftRun } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";

/** Guesses at what follows the first `start` tokens of a sequence, with a confidence for each. */
export interface Run {
  readonly start: number;
  readonly tokens: readonly number[];
  readonly confidences: readonly number[];
}

/** The part of a run from `position` on. */
export type RunChange = Omit<DraftRun, "session">;

const NO_RUN: Run = { start: 0, tokens: [], confidences: [] };

export class RunWriter {
  #sent = NO_RUN;

  /** The last token is always sent, so that every run is heard of. */
  write(run: Run): RunChange {
    const { start, tokens, confidences } = run;
    const offset = start - this.#sent.start;
    let known = 0;
    while (known < tokens.length - 1 && tokens[known] === this.#sent.tokens[offset + known]) known++;
    this.#sent = run;
    return { start, position: start + known, tokens: tokens.slice(known), confidences: confidences.slice(known) };
  }
}

export class RunReader {
  readonly #maxTokens: number;
  #run = NO_RUN;

  constructor(maxTokens: number) {
    this.#maxTokens = maxTokens;
  }

  /** After a lost change, the run starts where this one does, and is whole again once the sequence gets there. */
  read(change: RunChange): Run {
    const old = this.#run;
    const joins = old.start <= change.position && change.position <= old.start + old.tokens.length;
    const start = joins ? Math.min(Math.max(change.start, old.start), change.position) : change.position;
    const join = (kept: readonly number[], added: readonly number[]) =>
      [...kept.slice(start - old.start, change.position - old.start), ...added].slice(0, this.#maxTokens);
    this.#run = {
      start,
      tokens: join(old.tokens, change.tokens),
      confidences: join(old.confidences, change.confidences),
    };
    return this.#run;
  }
}
