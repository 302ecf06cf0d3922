import type { CostRates } from "@slipstream/protocol";

/** Until some worker of a model has timed a step. With nothing else to compare, only the proportions matter. */
export const GUESSED_RATES: CostRates = { stepMs: 5, decodeMs: 0.2, tokenMs: 0.1, pairMs: 0 };

/** `max_tokens` is a limit, often the whole context. Outputs are taken to end by here. */
const USUAL_OUTPUT_TOKENS = 128;
/** Work is also taken from later requests: on a worker that is busy 3/4 of the time, 1 ms of it costs 4 ms of waiting. */
const WORK_WEIGHT = 4;
/** The same again where it evicts blocks that were written lately, and would have been used. */
const EVICTION_WEIGHT = 4;

/** A worker, as far as a request's cost there depends on it. */
export interface Standing {
  readonly rates: CostRates;
  /** Running or waiting. */
  readonly sequences: number;
  /** Prompts that are yet to be computed. */
  readonly queuedMs: number;
  /** The share of its cache that was written lately, up to 1. */
  readonly turnover: number;
}

export interface Demand {
  /** The prompt, and the output so far. */
  readonly inputTokens: number;
  readonly outputTokens: number;
}

export function prefillMs({ tokenMs, pairMs }: CostRates, inputTokens: number, cachedTokens: number): number {
  return (inputTokens - cachedTokens) * (tokenMs + (pairMs * (inputTokens + cachedTokens)) / 2);
}

/** The waiting that a request would add on a worker, for itself and for everyone else. */
export function costMs(
  { rates, sequences, queuedMs, turnover }: Standing,
  demand: Demand,
  cachedTokens: number,
): number {
  // Each of the worker's streams waits for this prompt too.
  const promptWeight = WORK_WEIGHT + EVICTION_WEIGHT * turnover + sequences;
  // It slows each of their steps, and each of them slows its steps.
  const perTokenMs = rates.stepMs + (1 + 2 * sequences) * rates.decodeMs;
  return (
    queuedMs +
    promptWeight * prefillMs(rates, demand.inputTokens, cachedTokens) +
    Math.min(demand.outputTokens, USUAL_OUTPUT_TOKENS) * perTokenMs
  );
}

/** The mean of those that rest on at least one timed step. */
export function meanRates(all: readonly CostRates[]): CostRates | undefined {
  const timed = all.filter(({ stepMs, decodeMs }) => stepMs + decodeMs > 0);
  if (timed.length === 0) return undefined;
  const mean = (rate: keyof CostRates) => timed.reduce((sum, rates) => sum + rates[rate], 0) / timed.length;
  const stepMs = mean("stepMs");
  // A fit that has seen steps of one size may put all of their time in the constant. No token is free.
  const tokenMs = Math.max(mean("tokenMs"), stepMs / 1000);
  return { stepMs, tokenMs, decodeMs: Math.max(mean("decodeMs"), tokenMs), pairMs: mean("pairMs") };
}
