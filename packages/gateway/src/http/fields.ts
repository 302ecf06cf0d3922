import { isDeepStrictEqual } from "node:util";
import { invalidField, isRecord, type SlipstreamError } from "@slipstream/protocol";
import { shownName } from "../field-names.ts";

/** Fields that never change the output. */
export const IGNORED = new Set([
  "user",
  "metadata",
  "store",
  "service_tier",
  "safety_identifier",
  "prompt_cache_key",
  "prompt_cache_options",
  "prompt_cache_retention",
  "prediction",
  "parallel_tool_calls",
  "request_id",
  "cache_prompt",
  // Of a message or of one of its parts.
  "id",
  "parsed",
  "cache_control",
]);

/** Unsupported fields that clients send anyway, each with the values at which it does nothing. */
export const HARMLESS_VALUES = new Map<string, readonly unknown[]>([
  ["tools", [[]]],
  ["functions", [[]]],
  ["tool_choice", ["none", "auto"]],
  ["function_call", ["none", "auto"]],
  ["modalities", [["text"]]],
  ["best_of", [1]],
  ["suffix", [""]],
  ["echo", [false]],
  ["use_beam_search", [false]],
  ["length_penalty", [1]],
  ["early_stopping", [false]],
  ["priority", [0]],
  ["bad_words", [[]]],
  ["continue_final_message", [false]],
  ["include_reasoning", [true]],
  ["detokenize", [true]],
  ["spaces_between_special_tokens", [false]],
  ["return_tokens_as_token_ids", [false]],
  ["return_token_strs", [false]],
  ["annotations", [[]]],
]);

/** A JSON object whose fields are taken one by one, so that any field which nothing took can be refused. */
export class Fields {
  readonly #object: Record<string, unknown>;
  readonly #prefix: string;
  readonly #taken = new Set<string>();

  /** `name` is the object's place in the body; the body itself has none. */
  constructor(value: unknown, name?: string) {
    if (!isRecord(value)) throw invalidField(name ?? "body", "must be a JSON object");
    this.#object = value;
    this.#prefix = name === undefined ? "" : `${name}.`;
  }

  /** A null counts as absent. */
  take(name: string): unknown {
    this.#taken.add(name);
    return this.#object[name] ?? undefined;
  }

  takeFlag(name: string): boolean {
    const value = this.take(name) ?? false;
    if (typeof value !== "boolean") throw this.invalid(name, "must be true or false");
    return value;
  }

  invalid(name: string, problem: string): SlipstreamError {
    return invalidField(this.#prefix + name, problem);
  }

  refuseTheRest(): void {
    for (const [name, value] of Object.entries(this.#object)) {
      if (value === null || this.#taken.has(name) || IGNORED.has(name)) continue;
      if (HARMLESS_VALUES.get(name)?.some((harmless) => isDeepStrictEqual(value, harmless))) continue;
      throw this.invalid(shownName(name), "is not supported");
    }
  }
}
