import type { Failure, Generation, Usage } from "../client/client.ts";

/** A request that succeeded. */
export interface Reply {
  readonly outputTokens: number;
  readonly usage: Usage | undefined;
  /** The server gave neither token ids nor usage, so `outputTokens` is only a lower bound. */
  readonly countedChunks: boolean;
  readonly firstTokenMs: number;
  readonly requestMs: number;
  /** For each chunk after the first: the wait before it, and the tokens in it. */
  readonly pauses: readonly { readonly ms: number; readonly tokens: number }[];
}

/** The arrival times of one request's chunks. It has no clock of its own. */
export class ReplyTimer {
  /** When the request last made progress. */
  lastHeardMs: number;
  /** A chunk of unknown length counts as one. */
  tokensSeen = 0;
  readonly #startMs: number;
  readonly #arrivalsMs: number[] = [];
  readonly #chunkTokens: number[] = [];
  #exact = true;

  /** `startMs` is when the request was meant to be sent, so that a late send counts as waiting. */
  constructor(startMs: number) {
    this.#startMs = startMs;
    this.lastHeardMs = startMs;
  }

  addChunk(tokens: number | undefined, nowMs: number): void {
    if (tokens === undefined) this.#exact = false;
    this.tokensSeen += tokens ?? 1;
    this.lastHeardMs = nowMs;
    this.#arrivalsMs.push(nowMs);
    this.#chunkTokens.push(tokens ?? 1);
  }

  /** Judges a stream that ended in good order by the length of its output. */
  finish(
    { maxTokens, ignoreEos }: Pick<Generation, "maxTokens" | "ignoreEos">,
    usage: Usage | undefined,
    nowMs: number,
  ): Reply | Failure {
    const outputTokens = usage?.outputTokens ?? this.tokensSeen;
    const countedChunks = !usage && !this.#exact;
    const hasIds = this.#exact && this.tokensSeen > 0;
    // Without ids, a token or two can go unseen: an end token has no text. A whole output cannot.
    if (hasIds ? this.tokensSeen < outputTokens : this.tokensSeen === 0 && outputTokens > 1) {
      return { kind: "truncated", message: `${this.tokensSeen} tokens arrived, of ${outputTokens} in the usage` };
    }
    if (!countedChunks && outputTokens > maxTokens) return overrun(maxTokens);
    if (!countedChunks && ignoreEos && outputTokens < maxTokens) {
      const advice = "the context is too small, or the server lacks ignore_eos (then use --no-ignore-eos)";
      return { kind: "short", message: `${outputTokens} tokens of ${maxTokens}: ${advice}` };
    }
    // Where only the total is known, the chunks share it evenly.
    const scale = hasIds ? 1 : Math.max(1, outputTokens / this.tokensSeen);
    const pauses = this.#arrivalsMs.slice(1).map((arrivalMs, index) => ({
      ms: arrivalMs - (this.#arrivalsMs[index] ?? 0),
      tokens: (this.#chunkTokens[index + 1] ?? 1) * scale,
    }));
    const firstTokenMs = (this.#arrivalsMs[0] ?? nowMs) - this.#startMs;
    return { outputTokens, usage, countedChunks, firstTokenMs, requestMs: nowMs - this.#startMs, pauses };
  }
}

export function overrun(maxTokens: number): Failure {
  return { kind: "malformed", message: `the output ran past max_tokens, ${maxTokens}` };
}
