import { setImmediate as nextTurn } from "node:timers/promises";
import {
  abortError,
  type ServedModel,
  type TokenChunk,
  type TokenLogprobs,
  type TokenRequest,
  type TokenService,
} from "@slipstream/protocol";

/** A step of a script: tokens that arrive together, a failure, or something to wait for. */
export type Step = readonly number[] | Error | Promise<unknown>;
export type Script = (request: TokenRequest) => Iterable<Step>;

/** Plays scripts where an engine would compute. It keeps the contract on stop tokens, `maxTokens` and aborts. */
export class ScriptedService implements TokenService {
  served: ServedModel[];
  script: Script = () => [];
  cachedTokens: (request: TokenRequest) => number = () => 0;
  readonly requests: TokenRequest[] = [];
  /** Streams whose work has not stopped. */
  readonly running = new Set<TokenRequest>();
  tokensRead = 0;

  constructor(served: ServedModel[]) {
    this.served = served;
  }

  models(): readonly ServedModel[] {
    return this.served;
  }

  async *generate(request: TokenRequest, signal: AbortSignal): AsyncGenerator<TokenChunk> {
    this.requests.push(request);
    this.running.add(request);
    const aborted = new Promise((resolve) => signal.addEventListener("abort", resolve));
    try {
      let position = 0;
      for (const step of this.script(request)) {
        await (step instanceof Promise ? Promise.race([step, aborted]) : nextTurn());
        if (signal.aborted) throw abortError(signal);
        if (step instanceof Error) throw step;
        if (step instanceof Promise) continue;
        const chunk = this.#chunk(request, position, step);
        position += chunk.tokens.length;
        this.tokensRead += chunk.tokens.length;
        yield chunk;
        if (chunk.finish !== undefined) return;
      }
    } finally {
      this.running.delete(request);
    }
  }

  #chunk(request: TokenRequest, position: number, step: readonly number[]): TokenChunk {
    const allowed = step.slice(0, request.maxTokens - position);
    const stopAt = allowed.findIndex((token) => request.stopTokens.includes(token));
    const tokens = stopAt < 0 ? allowed : allowed.slice(0, stopAt + 1);
    const score = (token: number) => scriptedScores(token, request.topLogprobs ?? 0);
    const start = () => ({
      fingerprint: "fp_scripted",
      cachedTokens: this.cachedTokens(request),
      promptLogprobs: request.scorePrompt ? [...request.prompt].slice(1).map(score) : undefined,
    });
    const isFull = position + tokens.length === request.maxTokens;
    return {
      position,
      tokens,
      logprobs: request.topLogprobs === undefined ? undefined : tokens.map(score),
      start: position === 0 ? start() : undefined,
      finish: stopAt >= 0 ? "stop" : isFull ? "length" : undefined,
    };
  }
}

/** Exact in float32, and different for each token. */
export function scriptedLogprob(token: number): number {
  return -(token + 1) / 1024;
}

/** The token itself is the likeliest. The alternatives are the ids after it, and impossible. */
function scriptedScores(token: number, count: number): TokenLogprobs {
  const logprob = scriptedLogprob(token);
  const top = Array.from({ length: count }, (_, rank) => ({
    token: token + rank,
    logprob: rank ? -Infinity : logprob,
  }));
  return { logprob, top };
}
