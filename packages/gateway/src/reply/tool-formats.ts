import { MARKERS, type ToolFormat } from "@slipstream/model";
import type { Grammar } from "@slipstream/protocol";

export const text = (literal: string): Grammar => ({ kind: "text", text: literal });
export const sequence = (...parts: Grammar[]): Grammar => ({ kind: "sequence", parts });
export const choice = (...parts: Grammar[]): Grammar => ({ kind: "choice", parts });
export const optional = (part: Grammar): Grammar => choice(sequence(), part);
export const SPACE: Grammar = { kind: "space" };

/** How one family writes its calls. */
export interface CallSyntax {
  /** Stands before the first call. */
  readonly marker: string;
  /** Whether a reply that starts with a JSON object may be a call too. */
  readonly markerIsOptional: boolean;
  /** Whether the template refuses a turn with two calls, so that a client could never send the results back. */
  readonly isSingle?: boolean;
  /** What may stand after a call without being content. */
  readonly fillers: readonly string[];
  call(name: string, argumentsGrammar: Grammar): Grammar;
  /** What follows the first marker: a call, and with `several`, any number more. */
  calls(call: Grammar, several: boolean): Grammar;
}

function jsonCall(argumentsKey: string): CallSyntax["call"] {
  return (name, argumentsGrammar) =>
    sequence(text(`{"name": ${JSON.stringify(name)}, "${argumentsKey}": `), argumentsGrammar, text("}"));
}

function separated(call: Grammar, separator: string, several: boolean): Grammar {
  return several ? sequence(call, { kind: "repeat", part: sequence(text(separator), call) }) : call;
}

const { hermes, llama, mistral } = MARKERS;

export const CALL_SYNTAXES: Readonly<Record<ToolFormat, CallSyntax>> = {
  hermes: {
    marker: hermes.open,
    markerIsOptional: false,
    fillers: [hermes.close],
    call: jsonCall("arguments"),
    calls: (call, several) =>
      separated(sequence(text("\n"), call, text(`\n${hermes.close}`)), `\n${hermes.open}`, several),
  },
  llama: {
    marker: llama.open,
    markerIsOptional: true,
    isSingle: true,
    fillers: [],
    call: jsonCall("parameters"),
    calls: (call) => call,
  },
  mistral: {
    marker: mistral.open,
    markerIsOptional: false,
    fillers: [",", "]"],
    call: jsonCall("arguments"),
    calls: (call, several) => sequence(optional(text(" ")), text("["), separated(call, ", ", several), text("]")),
  },
  "mistral-named": {
    marker: mistral.open,
    markerIsOptional: false,
    fillers: [],
    call: (name, argumentsGrammar) => sequence(text(name + mistral.arguments), argumentsGrammar),
    calls: (call, several) => separated(call, mistral.open, several),
  },
};
