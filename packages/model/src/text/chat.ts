import { SlipstreamError, type TextFiles } from "@slipstream/protocol";
import { z } from "zod";
import { modelError } from "../json.ts";
import { CHAT_TEMPLATE_FILE, parseTextFile, TOKENIZER_CONFIG_FILE, TOOL_TEMPLATE_FILE } from "./files.ts";
import type { RenderTemplate } from "./jinja.ts";
import type { SpecialTokens } from "./tokenizer-file.ts";

/** The template sees all of a message's keys, such as `name` and `tool_calls`. */
export interface ChatMessage {
  readonly role: string;
  readonly content: string | null;
}

export interface Chat {
  readonly messages: readonly ChatMessage[];
  /** Ends the prompt with the opening of the assistant's turn. True by default. */
  readonly addGenerationPrompt?: boolean | undefined;
  readonly tools?: readonly unknown[] | undefined;
  /** The request's `chat_template_kwargs`: more variables for the template. */
  readonly templateArguments?: Readonly<Record<string, unknown>> | undefined;
}

const MAX_NESTING = 64;

export async function loadChatRenderer(
  files: TextFiles,
  specialTokens: SpecialTokens,
  keepAsText: (text: string) => string,
): Promise<(chat: Chat) => string> {
  const sources = templateSources(files);
  const plain = await compile(sources.default);
  const withTools = (await compile(sources.tool_use)) ?? plain;

  return ({ messages, addGenerationPrompt = true, tools, templateArguments = {} }) => {
    const render = tools ? withTools : plain;
    if (!render) throw refusal("messages", "this model has no chat template; send a prompt, or give --chat-template");
    const variables = {
      ...specialTokens,
      messages: mapStrings(messages, keepAsText, "messages"),
      tools: mapStrings(tools ?? null, keepAsText, "tools"),
      add_generation_prompt: addGenerationPrompt,
    };
    const taken = Object.keys(templateArguments).find((name) => Object.hasOwn(variables, name));
    if (taken) throw refusal("chat_template_kwargs", `chat_template_kwargs cannot set ${taken}`);
    const extra = mapStrings(templateArguments, keepAsText, "chat_template_kwargs") as object;
    try {
      return render({ documents: null, ...extra, ...variables });
    } catch (error) {
      const reason = (error instanceof Error ? error.message : String(error)).replace(/\s+/g, " ").slice(0, 300);
      throw refusal("messages", `the model's chat template refused these messages: ${reason}`);
    }
  };
}

export function hasChatTemplate(files: TextFiles): boolean {
  return Boolean(templateSources(files).default);
}

const namedTemplates = z.array(z.object({ name: z.string(), template: z.string() }));
const templateKey = z.object({ chat_template: z.union([z.string(), namedTemplates]).nullish() });

/** Templates by name. Those in files of their own come before those in tokenizer_config.json. */
function templateSources(files: TextFiles): Record<string, string | undefined> {
  if (files[CHAT_TEMPLATE_FILE]) return { default: files[CHAT_TEMPLATE_FILE], tool_use: files[TOOL_TEMPLATE_FILE] };
  const template = parseTextFile(files, TOKENIZER_CONFIG_FILE, templateKey).chat_template ?? undefined;
  return Array.isArray(template)
    ? Object.fromEntries(template.map((entry) => [entry.name, entry.template]))
    : { default: template };
}

async function compile(source: string | undefined): Promise<RenderTemplate | undefined> {
  if (!source) return undefined;
  const { compileTemplate } = await import("./jinja.ts");
  try {
    return compileTemplate(source);
  } catch (error) {
    throw modelError("the chat template is not valid Jinja", error);
  }
}

/** Copies a JSON value, with `change` applied to each string and key. Undefined members are left out. */
function mapStrings(value: unknown, change: (text: string) => string, field: string, depth = 0): unknown {
  if (typeof value === "string") return change(value);
  if (typeof value !== "object" || value === null) return value;
  if (depth > MAX_NESTING) throw refusal(field, `${field} is nested more than ${MAX_NESTING} deep`);
  const copy = (member: unknown): unknown => mapStrings(member, change, field, depth + 1);
  if (Array.isArray(value)) return value.map(copy);
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return Object.fromEntries(members.map(([key, member]) => [change(key), copy(member)]));
}

function refusal(field: string, message: string): SlipstreamError {
  return new SlipstreamError("invalid_argument", message, { field });
}
