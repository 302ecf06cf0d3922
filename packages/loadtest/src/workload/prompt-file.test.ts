import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { readPromptFile } from "./prompt-file.ts";

const folder = mkdtempSync(join(tmpdir(), "prompts-"));
afterAll(() => rmSync(folder, { recursive: true }));

const KEY = { seed: 1, pass: 1, target: 0, alone: true };
const OPTIONS = { outputTokens: { min: 9, max: 9 }, tokenIds: { min: 100, max: 9999 } };
const LINES = [
  '{"prompt": "Grüße\u2028🧑‍🚀", "max_tokens": 5, "id": "a"}',
  '{"messages": [{"role": "user", "content": "Hi"}], "max_tokens": null}',
  '{"custom_id": "c", "body": {"prompt": [1, 2], "max_completion_tokens": 7}}',
];

function read(content) {
  const path = join(folder, "prompts.jsonl");
  writeFileSync(path, content);
  return readPromptFile(path, OPTIONS);
}

const requestsOf = (workload, count, key = {}) => workload.draw(count, { ...KEY, ...key }).flat();

test.each([
  ["LF", `${LINES.join("\n")}\n`],
  ["no final newline", LINES.join("\n")],
  ["CRLF and a byte order mark", `\ufeff${LINES.join("\r\n")}\r\n`],
  ["CR", LINES.join("\r")],
  ["blank lines and indents", `\n \t\n  ${LINES.join(" \n\n")}\n\n`],
  ["joined files, each with its mark", `\ufeff${LINES.join("\n\ufeff")}`],
])("%s", async (_name, content) => {
  const workload = await read(content);
  expect(requestsOf(workload, workload.conversationsFor(1))).toMatchObject([
    { prompt: { kind: "text", text: "Grüße\u2028🧑‍🚀" }, maxTokens: 5 },
    { prompt: { kind: "chat", messages: [{ role: "user", content: "Hi" }] }, maxTokens: 9 },
    { prompt: { kind: "ids", ids: [1, 2] }, maxTokens: 7 },
  ]);
});

test.each([
  ['{"prompt": "secret",}', "not valid JSON at character 21"],
  ["secret", "not valid JSON"],
  ['["secret"]', "Invalid input: expected object"],
  ['{"text": "secret"}', 'needs exactly one of "prompt" and "messages"'],
  ['{"prompt": "secret", "messages": [{"role": "user", "content": ""}]}', "needs exactly one"],
  ['{"prompt": ""}', "prompt: "],
  ['{"prompt": [1.5]}', "prompt: "],
  ['{"prompt": "secret", "max_tokens": 0}', "max_tokens: "],
  ['{"messages": [{"role": "user"}]}', "messages.0.content: "],
  [Buffer.from('{"prompt": "secret é"}', "latin1"), "not UTF-8"],
])("%s is refused by its line, and not quoted", async (line, reason) => {
  const error = await read(Buffer.concat([Buffer.from(`${LINES[0]}\r\n\r\n`), Buffer.from(line)])).catch((e) => e);
  expect(error.message).toContain(`prompts.jsonl, line 3: ${reason}`);
  expect(error.message).not.toContain("secret");
});

test("an empty or missing file is refused", async () => {
  await expect(read("\n")).rejects.toThrow("holds no prompts");
  await expect(readPromptFile(join(folder, "absent"), OPTIONS)).rejects.toThrow("cannot read");
});

test("prompts that are sent again begin differently each time, and still share their prefixes", async () => {
  const workload = await read('{"prompt": "Rules. A"}\n{"prompt": "Rules. B"}');
  const keys = [{}, { pass: 2 }, { target: 1 }];
  const texts = keys.flatMap((key) => requestsOf(workload, 4, key)).map(({ prompt }) => prompt.text);
  expect(texts.every((text) => /^\d( \d){5}\nRules\. [AB]$/.test(text))).toBe(true);
  expect([new Set(texts).size, new Set(texts.map((text) => text.slice(0, -1))).size]).toEqual([12, 6]);
  expect(requestsOf(workload, 1, { alone: false })[0].prompt.text).not.toMatch(/^Rules/);
});
