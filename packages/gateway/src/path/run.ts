import { SlipstreamError, type TokenChunk, type TokenService } from "@slipstream/protocol";
import type { GenerationRequest } from "@slipstream/protocol/request";
import { Choice, type ChoicePlan } from "./choice.ts";
import type { Header, OutputSink, Usage } from "./output.ts";

/** A longer chunk, as after a client has not read for a while, is passed on in parts of this size. */
const PIECE_TOKENS = 256;

export interface Run {
  readonly service: TokenService;
  readonly request: GenerationRequest;
  /** Its fingerprint gives way to that of the worker which answers first. */
  readonly header: Header;
  readonly sink: OutputSink;
  readonly signal: AbortSignal;
}

/** Runs all choices at once, and fails as soon as one does. The caller then aborts the others. */
export async function runChoices(plans: readonly ChoicePlan[], run: Run): Promise<Usage> {
  const { service, request, header, sink, signal } = run;
  let hasStarted = false;

  async function runChoice(plan: ChoicePlan): Promise<Choice> {
    const choice = new Choice(plan, request, header.codec);
    // Leaving this loop, as on a stop string, stops the service's work.
    for await (const chunk of service.generate(plan.tokenRequest, signal)) {
      let from = 0;
      do {
        signal.throwIfAborted();
        if (!hasStarted) {
          hasStarted = true;
          sink.start({ ...header, fingerprint: chunk.start?.fingerprint ?? header.fingerprint });
        }
        const piece = choice.advance(partOf(chunk, from));
        const caughtUp = sink.write(piece);
        if (piece.finish !== undefined) return choice;
        if (caughtUp !== undefined) await caughtUp;
        from += PIECE_TOKENS;
      } while (from < chunk.tokens.length);
    }
    signal.throwIfAborted();
    throw new SlipstreamError("internal", "the token stream ended without a reason");
  }

  const choices = await Promise.all(plans.map(runChoice));
  const usage = { promptTokens: 0, cachedTokens: 0, completionTokens: 0 };
  for (const choice of choices) usage.completionTokens += choice.outputTokens;
  for (const plan of plans.filter(({ index }) => index % request.n === 0)) {
    usage.promptTokens += plan.prompt.tokens.length;
    // What one choice computed for its siblings was not cached when the request came.
    const siblings = choices.slice(plan.index, plan.index + request.n);
    usage.cachedTokens += Math.min(...siblings.map(({ cachedTokens }) => cachedTokens));
  }
  return usage;
}

function partOf(chunk: TokenChunk, from: number): TokenChunk {
  if (chunk.tokens.length <= PIECE_TOKENS) return chunk;
  const to = from + PIECE_TOKENS;
  return {
    position: chunk.position + from,
    tokens: chunk.tokens.slice(from, to),
    logprobs: chunk.logprobs?.slice(from, to),
    start: from === 0 ? chunk.start : undefined,
    finish: to >= chunk.tokens.length ? chunk.finish : undefined,
  };
}
