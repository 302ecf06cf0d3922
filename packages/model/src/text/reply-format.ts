import type { Chat } from "./chat.ts";
import { MARKERS } from "./markers.ts";

/** `mistral` writes its calls as one JSON list, and `mistral-named` as a name and arguments each. */
export type ToolFormat = "hermes" | "llama" | "mistral" | "mistral-named";

export interface ThinkingMarkers {
  readonly open: string;
  readonly close: string;
}

/** How a model marks the parts of its replies. */
export interface ReplyFormat {
  /** Undefined where the template shows no tools, or writes calls in some other way. */
  readonly tools: ToolFormat | undefined;
  /** Whether the template puts the tools that it is given into the prompt. */
  readonly showsTools: boolean;
  /** The same, for a system message. Some templates drop or refuse one. */
  readonly showsSystem: boolean;
  readonly thinking: ThinkingMarkers | undefined;
}

const PROBE_ID = "probe0000";
const PROBE: Chat = {
  tools: [
    {
      type: "function",
      function: { name: "probe", description: "probe_tool", parameters: { type: "object", properties: {} } },
    },
  ],
  messages: [
    { role: "user", content: "?" },
    {
      role: "assistant",
      content: "",
      tool_calls: [{ id: PROBE_ID, function: { name: "probe", arguments: '{"n":1}' } }],
    },
    { role: "tool", content: "!", tool_call_id: PROBE_ID },
  ],
};

/** How each format writes the probe's call, less white space. */
const WRITTEN_CALLS: readonly (readonly [ToolFormat, RegExp])[] = [
  ["hermes", /<tool_call>\{"name":"probe","arguments":\{"n":1\}\}<\/tool_call>/],
  ["mistral", /\[TOOL_CALLS\]\[\{"name":"probe","arguments":\{"n":1\}/],
  ["mistral-named", /\[TOOL_CALLS\]probe(\[CALL_ID\]\w+)?\[ARGS\]\{"n":1\}/],
  ["llama", /\{"name":"probe","parameters":\{"n":1\}\}/],
];

/** A model writes calls as its template writes earlier ones, so this has the template write one. */
export function detectReplyFormat(source: string, render: (chat: Chat) => string): ReplyFormat {
  const thinking = MARKERS.thinking.find(({ open, close }) => source.includes(open) || source.includes(close));
  const promptOf = (chat: Chat): string => {
    try {
      return render(chat).replace(/\s/g, "");
    } catch {
      return "";
    }
  };
  const question = PROBE.messages.slice(0, 1);
  const showsTools = promptOf({ ...PROBE, messages: question }).includes("probe_tool");
  const showsSystem = promptOf({ messages: [{ role: "system", content: PROBE_ID }, ...question] }).includes(PROBE_ID);
  const prompt = promptOf(PROBE);
  const written = WRITTEN_CALLS.find(([, pattern]) => pattern.test(prompt));
  return { tools: showsTools ? written?.[0] : undefined, showsTools, showsSystem, thinking };
}
