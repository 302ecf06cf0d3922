import { basename } from "node:path";
import { decodeText, parseAs, parseJsonText, SlipstreamError } from "@slipstream/protocol";
import { z } from "zod";
import { readInputFile } from "../input-file.ts";
import { spreadLengths, uniforms } from "./random.ts";
import type { Range } from "./shape.ts";
import type { Prompt, Workload } from "./workload.ts";

const EXPECTED = 'one object a line, such as {"prompt": "Hello"} or {"messages": [{"role": "user", "content": "Hi"}]}';
const DEFAULT_CLIENTS = 16;
const MARK_LENGTH = 6;

const maxTokens = z.int32().positive().nullish();
const requestFields = z.object({
  prompt: z.union([z.string().min(1), z.array(z.uint32()).min(1)], "must be text or a list of token ids").nullish(),
  messages: z
    .array(z.object({ role: z.string().min(1), content: z.string() }))
    .min(1)
    .nullish(),
  max_tokens: maxTokens,
  max_completion_tokens: maxTokens,
});

/** A row of an OpenAI batch file holds its request in `body`. */
const lineSchema = requestFields.extend({ body: requestFields.nullish() }).transform((line, context) => {
  const { prompt, messages, max_tokens, max_completion_tokens } = line.body ?? line;
  const maxTokens = max_completion_tokens ?? max_tokens ?? undefined;
  const given = (prompt: Prompt): { prompt: Prompt; maxTokens: number | undefined } => ({ prompt, maxTokens });
  if (messages && !prompt) return given({ kind: "chat", messages });
  if (prompt && !messages) {
    return given(typeof prompt === "string" ? { kind: "text", text: prompt } : { kind: "ids", ids: prompt });
  }
  context.addIssue({ code: "custom", message: 'needs exactly one of "prompt" and "messages"' });
  return z.NEVER;
});

export interface PromptFileOptions {
  /** For lines that give no `max_tokens`. */
  readonly outputTokens: Range;
  readonly tokenIds: Range;
}

/** The prompts of a JSON Lines file, in its order, starting again from the top where more are needed. */
export async function readPromptFile(path: string, options: PromptFileOptions): Promise<Workload> {
  // Latin-1 keeps a byte a character, so that lines can be split before they are decoded and a fault has its number.
  const rawLines = (await readInputFile(path)).toString("latin1").split(/\r*\n|\r/);
  const lines = rawLines.flatMap((raw, index) => {
    const place = `${path}, line ${index + 1}`;
    const text = decodeText(Buffer.from(raw, "latin1"), place).trim();
    return text === "" ? [] : [parseAs(lineSchema, parseJsonText(text, place, EXPECTED), place, EXPECTED)];
  });
  if (lines.length === 0)
    throw new SlipstreamError("invalid_argument", `${path} holds no prompts; expected ${EXPECTED}`);

  const draw: Workload["draw"] = (count, key) => {
    const lengths = spreadLengths(options.outputTokens, count, key, "output lengths");
    const sentOnce = key.alone && count <= lines.length;
    const laps = Array.from({ length: Math.ceil(count / lines.length) }, (_, lap) => lap);
    return laps.flatMap((lap) => {
      const mark = uniforms(MARK_LENGTH, key.seed, key.pass, key.target, "mark", lap);
      const first = lap * lines.length;
      return lines.slice(0, count - first).map(({ prompt, maxTokens }, index) => [
        {
          prompt: sentOnce ? prompt : withMark(prompt, mark, options.tokenIds),
          maxTokens: maxTokens ?? lengths[first + index] ?? 0,
          sharedTokens: Number.POSITIVE_INFINITY,
        },
      ]);
    });
  };
  return {
    description: `${basename(path)} (${lines.length} prompts)`,
    clients: Math.min(DEFAULT_CLIENTS, lines.length),
    turns: 1,
    ignoreEos: false,
    conversationsFor: (clients) => Math.max(clients, lines.length),
    draw,
  };
}

/**
 * Puts a few random tokens in front, so that a prompt that was sent before is not cached. One reading of the file
 * has one mark, so the prefixes that its lines share stay shared.
 */
function withMark(prompt: Prompt, mark: readonly number[], { min, max }: Range): Prompt {
  if (prompt.kind === "ids") {
    return { kind: "ids", ids: [...mark.map((value) => min + Math.floor(value * (max - min + 1))), ...prompt.ids] };
  }
  // A digit with spaces around it is the same number of tokens whatever the digit, so all targets get equal lengths.
  const label = `${mark.map((value) => Math.floor(value * 10)).join(" ")}\n`;
  if (prompt.kind === "text") return { kind: "text", text: label + prompt.text };
  const messages = prompt.messages.map(({ role, content }, index) => ({
    role,
    content: index === 0 ? label + content : content,
  }));
  return { kind: "chat", messages };
}
