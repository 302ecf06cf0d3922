import type { TextCodec } from "@slipstream/model";
import { type Constraint, type Grammar, invalidField, LIMITS } from "@slipstream/protocol";
import type { ChatPrompt, GenerationRequest, OutputFormat, Prompt } from "@slipstream/protocol/request";
import type { Thinking } from "./reasoning.ts";
import type { ReplyShape } from "./reply-parser.ts";
import type { Calling } from "./tool-calls.ts";
import { CALL_SYNTAXES, choice, optional, SPACE, sequence, text } from "./tool-formats.ts";

/** Enough to hold a marker of reasoning and the white space after it, even a character a token. */
const PROMPT_END_TOKENS = 16;
const ANY_OBJECT = { type: "object" };
const NO_ARGUMENTS = { type: "object", properties: {} };

/** What a choice's output is held to, and how it is read. */
export interface ReplyPlan extends ReplyShape {
  readonly constraint: Constraint | undefined;
}

export interface ReplyInput {
  readonly request: GenerationRequest;
  readonly prompt: Prompt;
  readonly promptTokens: Int32Array;
  readonly codec: TextCodec;
  /** The prompt's place in its request, for errors. */
  readonly field: string;
}

export function planReply(input: ReplyInput): ReplyPlan {
  const { request, prompt, field } = input;
  const format = request.outputFormat && formatGrammar(request.outputFormat);
  if (prompt.kind !== "chat") return { constraint: format && constrain(format, "output_format", request) };

  const thinking = thinkingAfter(input);
  const calling = callingOf(prompt, input);
  const answer = calling ? callsOrContent(prompt, calling, format, field) : format;
  const asker = calling ? `${field}.tools` : "output_format";
  return { thinking, calling, constraint: answer && constrain(afterThinking(thinking, answer), asker, request) };
}

function formatGrammar(format: OutputFormat): Grammar {
  if (format.kind === "choices") return choice(...format.choices.map(text));
  return { kind: "json", schema: format.schema ?? ANY_OBJECT, field: "output_format" };
}

function constrain(root: Grammar, field: string, { ignoreEos, minTokens }: GenerationRequest): Constraint {
  const clash = "cannot be used with structured output or enforced tool calls, which decide where the output ends";
  if (ignoreEos) throw invalidField("ignore_eos", clash);
  if (minTokens > 0) throw invalidField("min_tokens", clash);
  const grammar = JSON.stringify(root);
  if (grammar.length > LIMITS.grammarLength) {
    throw invalidField(field, `is too large: its grammar may have ${LIMITS.grammarLength} characters`);
  }
  return { grammar, field };
}

/** A template may open the reasoning itself, or write an empty one to switch it off. */
function thinkingAfter({ codec, promptTokens }: ReplyInput): Thinking | undefined {
  const markers = codec.replyFormat().thinking;
  if (markers === undefined) return undefined;
  const ending = codec.decode(promptTokens.subarray(-PROMPT_END_TOKENS), { skipSpecialTokens: false }).trimEnd();
  return ending.endsWith(markers.close) ? undefined : { ...markers, isOpen: ending.endsWith(markers.open) };
}

/** Reasoning is free. The grammar holds from its end. */
function afterThinking(thinking: Thinking | undefined, answer: Grammar): Grammar {
  if (thinking === undefined) return answer;
  const rest = sequence({ kind: "until", marker: thinking.close }, SPACE);
  return sequence(thinking.isOpen ? rest : optional(sequence(text(thinking.open), rest)), answer);
}

function callingOf({ tools, toolChoice, parallelToolCalls }: ChatPrompt, input: ReplyInput): Calling | undefined {
  if (tools.length === 0 || toolChoice === "none") return undefined;
  const { tools: format, showsTools } = input.codec.replyFormat();
  if (format === undefined && showsTools && toolChoice === "auto") {
    throw invalidField(
      `${input.field}.tools`,
      "cannot be left to this model: its chat template writes calls in none of the Hermes, Llama 3 and Mistral formats. " +
        'Set tool_choice to "required" or a function, or start the server with a --chat-template in one of those',
    );
  }
  // A model that knows no format is asked, or made, to write a call as plain JSON, which is Llama's way.
  const syntax = CALL_SYNTAXES[format ?? "llama"];
  const isFree = toolChoice === "auto" && input.request.outputFormat === undefined;
  return {
    syntax,
    names: new Set(tools.map((tool) => tool.function.name)),
    several: parallelToolCalls && typeof toolChoice === "string" && !syntax.isSingle,
    afterContent: isFree && !syntax.markerIsOptional,
  };
}

/** Undefined where the model is left to itself. `content` is what it may answer instead of calling. */
function callsOrContent(chat: ChatPrompt, calling: Calling, content: Grammar | undefined, field: string) {
  const { tools, toolChoice } = chat;
  const { syntax, several } = calling;
  const isForced = toolChoice !== "auto";
  if (!isForced && content === undefined && !tools.some((tool) => tool.function.strict)) return undefined;

  const options = tools.flatMap(({ function: { name, parameters = NO_ARGUMENTS, strict } }, index) => {
    if (typeof toolChoice === "object" && toolChoice.name !== name) return [];
    const schema = isForced || strict ? { ...parameters, type: "object" } : ANY_OBJECT;
    return syntax.call(name, { kind: "json", schema, field: `${field}.tools[${index}].function.parameters` });
  });
  const rest = syntax.calls(choice(...options), several);
  const calls = syntax.markerIsOptional ? rest : sequence(text(syntax.marker), rest);
  if (isForced) return calls;
  if (content !== undefined) return choice(calls, content);
  if (syntax.markerIsOptional) return choice(calls, { kind: "prose", notStarting: "{< \t\r\n" });
  return { kind: "triggered", marker: syntax.marker, rest } satisfies Grammar;
}
