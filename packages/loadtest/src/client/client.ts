import type { Prompt } from "../workload/workload.ts";

export const FAILURE_KINDS = [
  "connection",
  "timeout",
  "overloaded",
  "rejected",
  "server",
  "truncated",
  "short",
  "malformed",
] as const;

export interface Failure {
  readonly kind: (typeof FAILURE_KINDS)[number];
  readonly message: string;
}

export interface Usage {
  readonly promptTokens: number | undefined;
  readonly outputTokens: number;
  readonly cachedTokens: number | undefined;
  readonly drafts?: { readonly proposed: number; readonly accepted: number };
}

/** A stream succeeds only if it gave a finish reason and then ended in good order. */
export type Ending = { readonly failure: Failure } | { readonly usage: Usage | undefined };

export interface Generation {
  readonly model: string | undefined;
  readonly prompt: Prompt;
  readonly maxTokens: number;
  readonly ignoreEos: boolean;
  readonly temperature: number;
  readonly seed: number;
}

/** Callbacks, not an async iterable: a promise for every token would be much of the harness's own cost. */
export interface StreamListener {
  /** A chunk of output. `tokens` is at least 1, or undefined where the server does not say. */
  onChunk(tokens: number | undefined, arrivedMs: number): void;
  /** Never called before `stream` has returned. Only the first call counts. */
  onEnd(ending: Ending): void;
}

export interface Client {
  /** Empty where the server does not say. A server that is down shows in the requests that follow. */
  listModels(signal: AbortSignal): Promise<string[]>;
  /** Returns a function that releases the stream, whether it has ended or not. */
  stream(generation: Generation, listener: StreamListener): () => void;
  close(): void;
}

export function failed(kind: Failure["kind"], message: string): Ending {
  return { failure: { kind, message } };
}

export const NO_FINISH_REASON = failed("truncated", "the stream ended without a finish reason");
