import type { Readable } from "node:stream";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { failed, NO_FINISH_REASON, type StreamListener, type Usage } from "./client.ts";
import type { StampedConnection } from "./stamped-connection.ts";

const MAX_EVENT_CHARACTERS = 16 * 2 ** 20;
const FAILED_FINISH_REASONS: readonly unknown[] = ["abort", "error"];

/** What a server may send. A schema check for every token would cost too much, so each use checks its own value. */
interface Chunk {
  readonly error?: unknown;
  readonly choices?: readonly (Choice | null)[] | null;
  readonly usage?: {
    readonly prompt_tokens?: unknown;
    readonly completion_tokens?: unknown;
    readonly prompt_tokens_details?: { readonly cached_tokens?: unknown } | null;
    readonly completion_tokens_details?: {
      readonly proposed_draft_tokens?: unknown;
      readonly accepted_draft_tokens?: unknown;
    } | null;
  } | null;
}

interface Choice {
  readonly text?: unknown;
  readonly delta?: Readonly<Record<string, unknown>> | null;
  readonly token_ids?: unknown;
  readonly finish_reason?: unknown;
}

/** Follows the server-sent events of one completion or chat completion. */
export function readEvents(body: Readable, connection: StampedConnection, listener: StreamListener): void {
  let finished = false;
  let usage: Usage | undefined;
  const end = (): void => listener.onEnd(finished ? { usage } : NO_FINISH_REASON);

  function onChunk(chunk: Chunk): void {
    const choice = chunk.choices?.[0];
    if (chunk.error || FAILED_FINISH_REASONS.includes(choice?.finish_reason)) {
      listener.onEnd(failed("server", errorMessage(chunk.error) ?? "the server gave up on the request"));
      return;
    }
    if (chunk.usage) usage = readUsage(chunk.usage) ?? usage;
    if (!choice) return;
    const tokens = countTokens(choice);
    if (tokens !== 0) listener.onChunk(tokens, connection.arrivedMs);
    if (choice.finish_reason) finished = true;
  }

  function onEvent({ event, data }: EventSourceMessage): void {
    if (data === "[DONE]") end();
    else if (event === "error") listener.onEnd(failed("server", data));
    else if (data !== "" && event !== "ping") {
      const chunk = parseChunk(data);
      if (chunk) onChunk(chunk);
      else listener.onEnd(failed("malformed", "an event is not a JSON object"));
    }
  }

  const parser = createParser({ onEvent, maxBufferSize: MAX_EVENT_CHARACTERS });
  body.on("end", end).on("data", (text: string) => {
    connection.batching = true;
    try {
      parser.feed(text);
    } catch {
      // The parser takes no more once its buffer has overflowed.
      listener.onEnd(failed("malformed", `an event is longer than ${MAX_EVENT_CHARACTERS} characters`));
    }
  });
}

export function errorMessage(error: unknown): string | undefined {
  const message = typeof error === "object" && error !== null && "message" in error ? error.message : error;
  return typeof message === "string" ? message : undefined;
}

function parseChunk(data: string): Chunk | undefined {
  try {
    const value: unknown = JSON.parse(data);
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Undefined for output of unknown length. A chat's opening role and an empty closing chunk are not output. */
function countTokens({ token_ids, text, delta, finish_reason }: Choice): number | undefined {
  if (Array.isArray(token_ids)) return token_ids.length;
  // A completion's token can have no text: a control token, or part of a character.
  if (typeof text === "string") return text !== "" || !finish_reason ? undefined : 0;
  const calls = Array.isArray(delta?.tool_calls) && delta.tool_calls.length > 0;
  return delta?.content || delta?.reasoning_content || delta?.reasoning || calls ? undefined : 0;
}

function readUsage(usage: NonNullable<Chunk["usage"]>): Usage | undefined {
  const outputTokens = asCount(usage.completion_tokens);
  if (outputTokens === undefined) return undefined;
  const cachedTokens = asCount(usage.prompt_tokens_details?.cached_tokens);
  const proposed = asCount(usage.completion_tokens_details?.proposed_draft_tokens);
  const accepted = asCount(usage.completion_tokens_details?.accepted_draft_tokens);
  const drafts = proposed === undefined || accepted === undefined ? undefined : { proposed, accepted };
  return { outputTokens, promptTokens: asCount(usage.prompt_tokens), cachedTokens, drafts };
}

function asCount(value: unknown): number | undefined {
  return typeof value === "number" && Number.isSafeInteger(value) && value >= 0 ? value : undefined;
}
