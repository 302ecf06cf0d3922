/** What the supported families write around reasoning, tool calls and tools' results. */
export const MARKERS = {
  thinking: [
    { open: "<think>", close: "</think>" },
    { open: "[THINK]", close: "[/THINK]" },
  ],
  hermes: { open: "<tool_call>", close: "</tool_call>" },
  llama: { open: "<|python_tag|>" },
  mistral: { open: "[TOOL_CALLS]", id: "[CALL_ID]", arguments: "[ARGS]" },
} as const;

/** Those that a model writes. A tokenizer may call them special, but parsers and grammars must see them as text. */
export const OUTPUT_MARKERS: ReadonlySet<string> = new Set(
  Object.values(MARKERS)
    .flat()
    .flatMap((markers) => Object.values(markers)),
);

/** Those that a tool's definition, arguments or result must not be able to forge, special or not. */
export const FRAME_MARKERS: ReadonlySet<string> = new Set([
  ...OUTPUT_MARKERS,
  "<tools>",
  "</tools>",
  "<tool_response>",
  "</tool_response>",
]);
