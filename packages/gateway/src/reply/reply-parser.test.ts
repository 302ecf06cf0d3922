import fc from "fast-check";
import { expect, test } from "vitest";
import { ReplyParser } from "./reply-parser.ts";
import { CALL_SYNTAXES } from "./tool-formats.ts";

const THINKING = { open: "<think>", close: "</think>", isOpen: false };
const ARGS = '{"n":7,"o":{"s":"a}b"}}';
const TRICKY = '{"s": "\\\\\\"</tool_call>[TOOL_CALLS]<", "big": 12345678901234567890, "k": ["똠", 1.0]}';

function shapeOf(format, changes = {}) {
  const syntax = CALL_SYNTAXES[format];
  const calling = { syntax, names: new Set(["f", "g"]), several: true, afterContent: !syntax.markerIsOptional };
  return { thinking: THINKING, calling: { ...calling, ...changes } };
}

function parse(shape, pieces) {
  const parser = new ReplyParser(shape);
  const whole = { text: "", reasoning: "", calls: [] };
  for (const [index, text] of pieces.entries()) {
    const piece = { text: "", reasoning: "", toolCalls: [] };
    parser.push(text, index === pieces.length - 1, piece);
    whole.text += piece.text;
    whole.reasoning += piece.reasoning;
    for (const call of piece.toolCalls) {
      if (call.name !== undefined) whole.calls[call.index] = `${call.name} `;
      whole.calls[call.index] += call.arguments;
    }
  }
  return whole;
}

const hermes = (body) => `<tool_call>\n${body}\n</tool_call>`;
const call = (name, args, key = "arguments") => `{"name": "${name}", "${key}": ${args}}`;

test.each([
  ["hermes", hermes(call("f", ARGS)), { calls: [`f ${ARGS}`] }],
  ["hermes", hermes(call("f", TRICKY)), { calls: [`f ${TRICKY}`] }],
  ["hermes", hermes('{"name": "f"}'), { calls: ["f {}"] }],
  ["hermes", hermes(call("f", "null")), { calls: ["f {}"] }],
  ["hermes", hermes(`{"arguments": ${TRICKY}, "name": "f"}`), { calls: [`f ${TRICKY}`] }],
  ["hermes", hermes(call("f", JSON.stringify(ARGS))), { calls: [`f ${ARGS}`] }],
  ["hermes", hermes(call("f", ARGS).slice(0, -1)), { calls: [`f ${ARGS}`] }],
  ["hermes", '<tool_call>{"name": "f", "arguments": {"n":', { calls: ['f {"n":'] }],
  [
    "hermes",
    `<think>\nI could <tool_call>.\n</think>\n\nOne < two.\n${hermes(call("f", "{}"))}\n${hermes(call("g", ARGS))}\n`,
    { reasoning: "I could <tool_call>.", text: "One < two.", calls: ["f {}", `g ${ARGS}`] },
  ],
  ["hermes", `${hermes(call("f", "{}"))} Done.`, { text: " Done.", calls: ["f {}"] }],
  ["hermes", "<think>Cut short </thi", { reasoning: "Cut short </thi" }],
  ["llama", call("f", ARGS, "parameters"), { calls: [`f ${ARGS}`] }],
  ["llama", `<|python_tag|>{"type": "function", "name": "g", "parameters": {}}`, { calls: ["g {}"] }],
  ["mistral", `[TOOL_CALLS] [${call("f", ARGS)}, {"name": "g", "id": "a"}]`, { calls: [`f ${ARGS}`, "g {}"] }],
  [
    "mistral-named",
    `Sure.[TOOL_CALLS]f[ARGS]${TRICKY}[TOOL_CALLS]g[CALL_ID]a1b2c3d4e[ARGS]{}`,
    { text: "Sure.", calls: [`f ${TRICKY}`, "g {}"] },
  ],
])("%s: %j is read the same wherever it is split", (format, text, expected) => {
  const splits = [...Array(text.length + 1).keys()].map((at) => [text.slice(0, at), text.slice(at)]);
  for (const pieces of [...splits, [...text]]) {
    expect(parse(shapeOf(format), pieces)).toEqual({ text: "", reasoning: "", calls: [], ...expected });
  }
});

test.each([
  ["hermes", " Use <tool_call> for that. <think>no</think> \n"],
  ["hermes", hermes("{not JSON}")],
  ["hermes", "<tool_ca"],
  ["llama", call("unknown", ARGS, "parameters")],
  ["llama", '{"name": "f", "age": 7}'],
  ["llama", `Like this: ${call("f", ARGS, "parameters")}`],
  ["mistral", "[TOOL] [1, 2]"],
])("%s: %j is all content", (format, text) => {
  for (const pieces of [[text], [...text]]) {
    expect(parse(shapeOf(format), pieces)).toEqual({ text, reasoning: "", calls: [] });
  }
});

test("arguments are passed on before the call is complete", () => {
  const piece = { text: "", reasoning: "", toolCalls: [] };
  new ReplyParser(shapeOf("hermes")).push('<tool_call>\n{"name": "f", "arguments": {"n":7', false, piece);
  expect(piece.toolCalls).toMatchObject([{ index: 0, name: "f", arguments: '{"n":7' }]);
});

test("any mixture of markers is read the same however it is cut", () => {
  const part = fc.constantFrom(
    ...["<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]", "<|python_tag|>"],
    ...['{"name": "f"', ', "arguments": ', call("g", ARGS), ...'{}[]<", \nf\\'],
  );
  const format = fc.constantFrom(...Object.keys(CALL_SYNTAXES));
  const property = fc.property(format, fc.array(part), fc.boolean(), fc.boolean(), (name, parts, several, isOpen) => {
    const shape = { ...shapeOf(name, { several }), thinking: { ...THINKING, isOpen } };
    const whole = parse(shape, [parts.join("")]);
    expect(parse(shape, [...parts, ""])).toEqual(whole);
    expect(parse(shape, [...parts.join(""), ""])).toEqual(whole);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
