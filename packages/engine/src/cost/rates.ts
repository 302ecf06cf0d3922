import type { CostRates } from "@slipstream/protocol";
import type { CostModel } from "./cost-model.ts";
import { type AttentionShape, Work } from "./work.ts";

const CHUNK_TOKENS = 256;
const CONTEXT_TOKENS = 1024;

/** Reads the cost model at a few typical steps, for a router that does not have it. All zero before the first step. */
export function costRates(costs: CostModel, attention: AttentionShape): CostRates {
  const stepMs = costs.predictMs(new Work(attention));
  const spanMs = (start: number, tokens: number): number =>
    costs.predictMs(new Work(attention).addSpan(start, tokens, 1)) - stepMs;
  const firstChunkMs = spanMs(0, CHUNK_TOKENS);
  return {
    stepMs,
    decodeMs: spanMs(CONTEXT_TOKENS, 1),
    tokenMs: firstChunkMs / CHUNK_TOKENS,
    pairMs: (spanMs(CONTEXT_TOKENS, CHUNK_TOKENS) - firstChunkMs) / (CONTEXT_TOKENS * CHUNK_TOKENS),
  };
}
