import type { FinishReason, SlipstreamError, TokenChunk, TokenLogprobs } from "@slipstream/protocol";
import { type AttemptId, Ending, type Result } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import { fromFailure, fromOpening, fromScores } from "../wire.ts";

/** With this much unread, the attempt is given up. That frees its blocks, and the stream resumes once it is read. */
export const MAX_UNREAD_TOKENS = 1024;

export type Outcome =
  | { readonly kind: "finished" | "stalled" | "cancelled" | "lost" }
  | { readonly kind: "failed"; readonly error: SlipstreamError };

interface Unread extends TokenChunk {
  tokens: number[];
  logprobs: TokenLogprobs[] | undefined;
  finish: FinishReason | undefined;
}

/** The gateway's side of one try at a stream: it checks positions, and holds what has not been read yet. */
export class Attempt {
  readonly id: AttemptId;
  readonly #release: (cancel: boolean) => void;
  #nextPosition: number;
  #opened = false;
  #unread: Unread | undefined;
  #outcome: Outcome | undefined;
  #wake: (() => void) | undefined;

  /** `release` is called once, at the end, and told whether the worker may still be computing. */
  constructor(id: AttemptId, position: number, release: (cancel: boolean) => void) {
    this.id = id;
    this.#nextPosition = position;
    this.#release = release;
  }

  /** Set once nothing more will arrive. What arrived before can still be taken. */
  get outcome(): Outcome | undefined {
    return this.#outcome;
  }

  receive(result: Result): void {
    if (result.failure) {
      this.#end({ kind: "failed", error: fromFailure(result.failure) }, false);
    } else if (result.ending === Ending.ENDING_UNKNOWN) {
      this.#end({ kind: "lost" }, false);
    } else if (result.position !== this.#nextPosition || (!this.#opened && !result.opening)) {
      this.abandon({ kind: "lost" });
    } else {
      const unread = this.#append(result);
      if (unread.finish) this.#end({ kind: "finished" }, false);
      else if (unread.tokens.length >= MAX_UNREAD_TOKENS) this.abandon({ kind: "stalled" });
      else this.#wake?.();
    }
  }

  /** Ends the attempt from this side, unless it has ended. */
  abandon(outcome: Outcome): void {
    this.#end(outcome, true);
  }

  /** All that is unread, as one chunk. */
  take(): TokenChunk | undefined {
    const chunk = this.#unread;
    this.#unread = undefined;
    return chunk;
  }

  /** Resolves when there is a chunk to take, or an outcome. */
  changed(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  #append({ position, tokens, opening, ending, logprobs: scores }: Result): Unread {
    const logprobs = scores && fromScores(scores);
    if (this.#unread) {
      this.#unread.tokens.push(...tokens);
      if (logprobs) this.#unread.logprobs = this.#unread.logprobs?.concat(logprobs) ?? logprobs;
    } else {
      this.#unread = { position, tokens, logprobs, start: opening && fromOpening(opening), finish: undefined };
    }
    if (ending !== Ending.ENDING_UNSPECIFIED) this.#unread.finish = ending === Ending.ENDING_STOP ? "stop" : "length";
    this.#opened = true;
    this.#nextPosition += tokens.length;
    return this.#unread;
  }

  #end(outcome: Outcome, cancel: boolean): void {
    if (this.#outcome) return;
    this.#outcome = outcome;
    this.#release(cancel);
    this.#wake?.();
  }
}
