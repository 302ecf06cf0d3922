import { setTimeout as sleep } from "node:timers/promises";
import { abortError, type TokenChunk, type TokenRequest } from "@slipstream/protocol";
import type { Attempt } from "./attempt.ts";
import type { Route } from "./route.ts";

const RETRY_MS = 50;

/**
 * One request's tokens, over as many attempts as that takes. Each attempt is the prompt and the tokens that were
 * read so far, and none starts before the reader has taken all of the last one's.
 */
export async function* streamTokens(
  stream: number,
  request: TokenRequest,
  route: Route,
  signal: AbortSignal,
): AsyncGenerator<TokenChunk> {
  const generated = Array.from(request.generated);
  let attempt: Attempt | undefined;
  const cancel = () => attempt?.abandon({ kind: "cancelled" });
  signal.addEventListener("abort", cancel);
  try {
    for (;;) {
      if (signal.aborted) throw abortError(signal);
      // Choosing and starting share one turn, so that the next request of a burst sees this one's load.
      const worker = route.choose(performance.now());
      if (!worker) {
        await sleep(RETRY_MS);
        continue;
      }
      const scorePrompt = request.scorePrompt && !route.opened;
      const rest = { ...request, generated: Int32Array.from(generated), scorePrompt };
      attempt = worker.start({ stream, attempt: (attempt?.id.attempt ?? 0) + 1 }, rest);
      for (;;) {
        if (signal.aborted) throw abortError(signal);
        const chunk = attempt.take();
        if (chunk) {
          const repeatsStart = chunk.start && route.opened;
          route.advanced(worker, chunk);
          for (const token of chunk.tokens) generated.push(token);
          yield repeatsStart ? { ...chunk, start: undefined } : chunk;
          if (chunk.finish) return;
        } else if (attempt.outcome) {
          route.interrupted(worker, attempt.outcome, performance.now());
          break;
        } else {
          await attempt.changed();
        }
      }
    }
  } finally {
    signal.removeEventListener("abort", cancel);
    cancel();
  }
}
