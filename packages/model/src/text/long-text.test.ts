import { readFileSync } from "node:fs";
import fc from "fast-check";
import { Tokenizer } from "tokenizers";
import { expect, test, vi } from "vitest";
import { encodeInParts } from "./long-text.ts";

const fixture = (family) => JSON.parse(readFileSync(`tests/fixtures/models/${family}/tokenizer.json`, "utf8"));
const load = (definition) => Tokenizer.fromString(JSON.stringify(definition));
const whole = async (tokenizer, text, addSpecialTokens) =>
  (await tokenizer.encode(text, null, { addSpecialTokens })).getIds().join();

const prepends = { type: "Prepend", prepend: "▁" };
const spaces = { type: "Replace", pattern: { String: " " }, content: "▁" };
const TOKENIZERS = {
  gpt2: fixture("gpt2"),
  llama: fixture("llama"),
  qwen3: fixture("qwen3"),
  mistral: fixture("mistral"),
  gemma3: fixture("gemma3_text"),
  "a normaliser that prepends a space": {
    ...fixture("mistral"),
    normalizer: { type: "Sequence", normalizers: [prepends, spaces] },
    pre_tokenizer: null,
  },
  "a token at each end": {
    ...fixture("gpt2"),
    post_processor: { type: "BertProcessing", cls: ["a", 1], sep: ["b", 2] },
  },
};
const SCRAPS = [
  "two",
  " plus",
  " the",
  " ",
  "  ",
  "\n",
  "\n\n",
  "1234",
  "'s",
  ".",
  "똠방",
  "漢字",
  "🧑‍🚀",
  "e\u0301",
  "</s>",
];
/** These make no two words with a space between them, so that the later places are tried. */
const DENSE_SCRAPS = [
  "two",
  "漢字",
  "𝒜",
  "e\u0301",
  "'s",
  "。",
  "_",
  '":',
  "1 2",
  ", 3",
  "</s>",
  "<|im_end|>",
  "<bos> 4",
];

test.each(Object.entries(TOKENIZERS))("%s gives a long text the tokens that it has whole", async (_, definition) => {
  const tokenizer = load(definition);
  const arrayOf = (kinds) => fc.array(fc.constantFrom(...kinds), { minLength: 1, maxLength: 40, size: "max" });
  const scraps = fc.oneof(arrayOf(SCRAPS), arrayOf(DENSE_SCRAPS));
  const property = fc.asyncProperty(scraps, fc.boolean(), async (chosen, addSpecialTokens) => {
    const text = "".padEnd(35_000, chosen.join("")).toWellFormed();
    const tokens = await encodeInParts(tokenizer, text, addSpecialTokens);
    expect(tokens.join() === (await whole(tokenizer, text, addSpecialTokens))).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 16 });
});

test.each(["two plus ", "漢字。\n", "漢字。", "1 2 ", '{"a":1},'])(
  "the tokenizer sees only parts of a long text of %j",
  async (phrase) => {
    const tokenizer = load(TOKENIZERS.llama);
    const encode = vi.fn((...args) => tokenizer.encode(...args));
    await encodeInParts({ encode }, "".padEnd(50_000, phrase), true);
    expect(Math.max(...encode.mock.calls.map(([text]) => text.length))).toBeLessThan(17_000);
  },
);

test("merges that cross words, and pair up from the start of the text, are kept", async () => {
  const vocab = { a: 0, " ": 1, " a": 2, " a a": 3, b: 4 };
  const merges = [
    [" ", "a"],
    [" a", " a"],
  ];
  const tokenizer = load({ model: { type: "BPE", vocab, merges } });
  for (const opening of ["", "b", "bb", "bbb"]) {
    const text = opening + " a".repeat(10_000);
    expect((await encodeInParts(tokenizer, text, false)).join() === (await whole(tokenizer, text, false))).toBe(true);
  }
});
