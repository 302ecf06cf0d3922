import { loadTextCodec, readOutputSpellings, readTextFiles, readVocabulary } from "@slipstream/model";
import { packagePath } from "@slipstream/protocol";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isValid, SCHEMAS } from "../testing/schemas.ts";
import { toEbnf } from "./ebnf/to-ebnf.ts";
import { Cursors } from "./threads/cursors.ts";

// With no tokenizer, the first 256 tokens are the bytes.
const END = 256;
const cursors = new Cursors({ textFiles: { "config.json": '{"vocab_size": 256}' }, vocabularySize: END + 1 });
let opened = 0;

const json = (schema) => ({ kind: "json", schema, field: "schema" });
const constraintOf = (grammar) => ({ grammar: JSON.stringify(grammar), field: "format" });
const allows = (mask, token) => (mask[token >> 5] >> (token & 31)) & 1;

/** Returns a function that takes tokens and gives the next mask. */
async function open(grammar) {
  const [cursor, constraint] = [opened++, constraintOf(grammar)];
  await cursors.open(cursor, { key: constraint.grammar, constraint, stopTokens: [END] });
  return (tokens, drafts = []) => cursors.masks({ cursor, tokens, drafts });
}

async function accepts(grammar, text) {
  const advance = await open(grammar);
  let mask = await advance([]);
  for (const byte of Buffer.from(text)) {
    if (!allows(mask, byte)) return false;
    mask = await advance([byte]);
  }
  return allows(mask, END) === 1;
}

/** Any allowed bytes, with a leaning to those that close something. Undefined if it does not end. */
async function walk(grammar, seed) {
  const advance = await open(grammar);
  const closers = [END, ...Buffer.from('"]}')];
  const bytes = [];
  for (const draw of fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 600 })) {
    const mask = await advance(bytes.slice(-1));
    const allowed = (tokens) => tokens.filter((token) => allows(mask, token));
    const [closing, all] = [allowed(closers), allowed([...Array(END + 1).keys()])];
    const among = closing.length > 0 && draw % 5 === 0 ? closing : all;
    const token = among[(draw >> 4) % among.length];
    if (token === END) return new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.from(bytes));
    bytes.push(token);
  }
}

test.each(Object.entries(SCHEMAS))("every way through the grammar of %s is valid", async (_, schema) => {
  const texts = [];
  for (let seed = 0; seed < 25; seed++) texts.push(await walk(json(schema), seed));
  const ended = texts.filter((text) => text !== undefined);
  expect(ended.length).toBeGreaterThan(5);
  expect(ended.filter((text) => !isValid(schema, text))).toEqual([]);
});

test.each([
  [
    SCHEMAS.person,
    '{"name":"똠 \\"\\u00e9\\ud83e\\uddd1","age":120,"student":true}',
    '{"name":"\t","age":1,"student":true}',
  ],
  [SCHEMAS.optional, '{\n  "year": -7,\n  "note": ""\n}', '{"title": "a"}'],
  [SCHEMAS.open, '{"id": 1, "idea": "x", "i": ""}', '{"id": 1, "id": "x"}'],
  [SCHEMAS.times.properties.date, '"2024-02-29"', '"2023-02-29"'],
  [{ type: "string", pattern: "b\\_|^(x$|y)" }, '"ab_c"', '"xa"'],
  [{ type: "string", pattern: "^.+$" }, '"a\\"b"', '"a"b"'],
  [{ type: "number" }, "-1.5e-7", "01"],
  [{ properties: { a: false, b: { $ref: "#/properties/c" }, c: { type: "null" } } }, '{"b": null}', '{"a": 1}'],
  [{ type: "string", enum: ["a", 1] }, '"a"', "1"],
  [{ type: "array", maxItems: 0 }, "[]", "[1]"],
])("%j takes %s and not %s", async (schema, valid, invalid) => {
  expect([await accepts(json(schema), valid), await accepts(json(schema), invalid)]).toEqual([true, false]);
});

test.each([
  [0, 1],
  [0, 32],
  [0, 33],
  [127, 129],
  [3, 256],
  [0, 257],
  [130, 600],
  [260, undefined],
])("a string has from %d to %s characters", async (minLength, maxLength) => {
  const grammar = json({ type: "string", minLength, maxLength });
  for (const length of [0, 1, 2, 3, 32, 33, 34, 126, 127, 128, 129, 130, 256, 257, 258, 259, 260, 600, 601]) {
    const text = JSON.stringify([..."a🧑\n각".repeat(151)].slice(0, length).join(""));
    expect(await accepts(grammar, text), `${length}`).toBe(length >= minLength && length <= (maxLength ?? Infinity));
  }
});

test("a maxLength of any size adds only a few rules", () => {
  const ruleCount = (maxLength) => toEbnf(constraintOf(json({ type: "string", maxLength }))).text.split("\n").length;
  for (const maxLength of [33, 1000, 1e9]) expect(ruleCount(maxLength)).toBe(ruleCount(undefined) + 3);
});

test.each(["\\ud83e\\uddd1", "\\u00e9", '\\"', "\\\\"])("the escape %s is one character", async (escaped) => {
  const fits = (count) => accepts(json({ type: "string", maxLength: 40 }), `"${escaped.repeat(count)}"`);
  expect([await fits(40), await fits(41)]).toEqual([true, false]);
});

test("each string has its own limit, and free text and other strings have none", async () => {
  const properties = { a: { maxLength: 40 }, b: { maxLength: 50 }, c: { type: "string" } };
  const grammar = { kind: "triggered", marker: "<call>", rest: json({ properties }) };
  const fits = (...lengths) => {
    const [quoted, a, b, c] = lengths.map((length) => "각".repeat(length));
    return accepts(grammar, `"${quoted}\\u<call>${JSON.stringify({ a, b, c })}`);
  };
  expect([await fits(99, 40, 50, 99), await fits(0, 41, 0, 0), await fits(0, 0, 51, 0)]).toEqual([true, false, false]);
});

test("the last of 255 different limits is kept too", async () => {
  const properties = Object.fromEntries(Array.from({ length: 255 }, (_, n) => [n, { maxLength: 40 + n }]));
  for (const name of [0, 127, 254]) {
    const fits = (length) => accepts(json({ properties }), JSON.stringify({ [name]: "a".repeat(length) }));
    expect([await fits(40 + name), await fits(41 + name)]).toEqual([true, false]);
  }
});

test.each([
  [[{ maxLength: 40 }, { type: "string" }]],
  [[{ maxLength: 300 }, { maxLength: 400 }, { type: "null" }]],
  [[{ maxLength: 40 }, { const: "1".repeat(60) }]],
  [[{ maxLength: 400 }, { const: "1".repeat(60) }]],
  [[{ maxLength: 40 }, { minLength: 60, maxLength: 300 }]],
  [[{ maxLength: 40 }, { pattern: "^1+$" }]],
  [[{ maxLength: 40 }, { maxLength: 40 }]],
])("a string may have the length of any of %j, and no other", async (branches) => {
  const schema = { anyOf: branches };
  for (const length of [0, 40, 41, 59, 60, 61, 300, 301, 400, 401]) {
    for (const text of ["1", "\n"].map((letter) => JSON.stringify(letter.repeat(length)))) {
      expect(await accepts(json(schema), text), text).toBe(isValid(schema, text));
    }
  }
});

const short = { type: "string", minLength: 3, maxLength: 40 };
const tagged = (text, kind) => ({ properties: { text, kind: { const: kind } }, required: ["text", "kind"] });

test.each([
  [{ type: "array", items: short, minItems: 3, maxItems: 3 }, 40],
  [{ anyOf: [short, { maxLength: 50 }, { type: "string", minLength: 45, maxLength: 48 }] }, 50],
  [{ anyOf: [short, { minLength: 60, maxLength: 100 }] }, 100],
  [{ anyOf: [tagged(short, 1), tagged({ type: "string" }, 2)] }, 40],
])("with long tokens, %j is kept and filled, and drafts and resuming give the same masks", async (schema, longest) => {
  const textFiles = await readTextFiles({ path: packagePath("tests/fixtures/models/llama") });
  const codec = await loadTextCodec(textFiles);
  const vocabularySize = readVocabulary(textFiles).size;
  const real = new Cursors({ textFiles, vocabularySize });
  const opening = { key: "", constraint: constraintOf(json(schema)), stopTokens: codec.endTokens };
  const [backslash] = await codec.encode("\\", { addSpecialTokens: false });
  const lengths = [];
  for (let seed = 0; seed < 10; seed++) {
    for (const cursor of [0, 1]) await real.open(cursor, opening);
    const [tokens, masks] = [[], []];
    for (const draw of fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 600 })) {
      masks.push(await real.masks({ cursor: 0, tokens: tokens.slice(-1), drafts: [] }));
      const allowed = [...Array(vocabularySize).keys()].filter((token) => allows(masks.at(-1), token));
      if (allowed.includes(codec.endTokens[0])) break;
      // A leaning to backslashes gives escapes, and tokens that end inside them.
      tokens.push(draw % 7 === 0 && allowed.includes(backslash) ? backslash : allowed[(draw >> 3) % allowed.length]);
    }
    expect(isValid(schema, codec.decode(tokens))).toBe(true);
    JSON.parse(codec.decode(tokens), (_, value) => typeof value === "string" && lengths.push([...value].length));
    const cut = tokens.length >> 1;
    const drafted = await real.masks({ cursor: 1, tokens: tokens.slice(0, cut), drafts: tokens.slice(cut) });
    expect([...drafted]).toEqual(masks.slice(cut).flatMap((mask) => [...mask]));
    expect(await real.masks({ cursor: 1, tokens: [], drafts: [] })).toEqual(masks[cut]);
  }
  expect(Math.max(...lengths)).toBe(longest);
});

test("a number is allowed exactly when it is within its bounds", async () => {
  const number = fc.tuple(fc.integer({ min: -1200, max: 1200 }), fc.constantFrom(1, 10, 1000)).map(([n, by]) => n / by);
  const keywords = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
  const bounds = fc.dictionary(fc.constantFrom(...keywords), number, { minKeys: 1, maxKeys: 2 });
  const property = fc.asyncProperty(
    fc.constantFrom("number", "integer"),
    bounds,
    fc.array(number),
    async (type, limits, others) => {
      const schema = { anyOf: [{ type, ...limits }, { type: "null" }] };
      const near = Object.values(limits).flatMap((bound) =>
        [-1, -0.001, 0, 0.001, 1].map((step) => +(bound + step).toFixed(3)),
      );
      for (const text of [0, ...near, ...others].map(String)) {
        expect(await accepts(json(schema), text), text).toBe(isValid(schema, text));
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

describe("free text", () => {
  const text = (literal) => ({ kind: "text", text: literal });
  const thought = { kind: "sequence", parts: [{ kind: "until", marker: "</think>" }, { kind: "space" }, text("예")] };
  const triggered = { kind: "triggered", marker: "<call>", rest: text("f") };
  const prose = { kind: "prose", notStarting: "{" };
  test.each([
    [thought, "음 </th </think>\n\n예", true],
    [thought, "a</think>b</think>예", false],
    [thought, "예", false],
    [triggered, "음 <ca", true],
    [triggered, "a <<call>f", true],
    [triggered, "a <call>", false],
    [triggered, "<call>fa", false],
    [prose, "음 {", true],
    [prose, "{", false],
  ])("%j on %j", async (grammar, output, expected) => expect(await accepts(grammar, output)).toBe(expected));
});

test("drafts get the masks that their tokens would, and leave the cursor where it was", async () => {
  const [drafted, plain] = [await open(json(SCHEMAS.tags)), await open(json(SCHEMAS.tags))];
  const drafts = [...Buffer.from('["a"b')];
  const rows = [await plain([])];
  for (const token of drafts.slice(0, 3)) rows.push(await plain([token]));
  const unused = Array(2 * rows[0].length).fill(-1);
  expect([...(await drafted([], drafts))]).toEqual([...rows.flatMap((row) => [...row]), ...unused]);
  expect(await drafted([])).toEqual(rows[0]);
});

test("control tokens spell nothing, and a SentencePiece token spells its bytes", async () => {
  const spellings = readOutputSpellings(await readTextFiles({ path: packagePath("tests/fixtures/models/mistral") }), 8);
  expect(spellings).toEqual(["", "", "", "", "", "", "Ā", "ā"]);
});

const doubling = Array.from({ length: 20 }, () => ({ anyOf: [{}, {}] }));
const references = Object.fromEntries(
  Array.from({ length: 9000 }, (_, i) => [i, { items: { $ref: `#/$defs/${i + 1}` } }]),
);

test.each([
  [{ properties: { a: { uniqueItems: true } } }, /"uniqueItems" at "#\/properties\/a" is not supported/],
  ...[
    "not",
    "if",
    "multipleOf",
    "contains",
    "minProperties",
    "patternProperties",
    "nullable",
    "maxlength",
    "constructor",
  ].map((keyword) => [{ items: { [keyword]: 1 } }, new RegExp(`"${keyword}" at "#/items" is not supported`)]),
  [{ format: "idn-email" }, /"format" at "#" must be one of/],
  [{ type: "text" }, /"type" at "#" must be one or/],
  [{ minLength: "2" }, /"minLength" at "#" must be a whole number/],
  [{ items: [{}] }, /at "#\/items" must be an object/],
  [{ pattern: "^(?!a)b" }, /"pattern" at "#" must be a regular expression/],
  [{ pattern: "(" }, /"pattern" at "#" must be a regular expression/],
  [{ pattern: "a[ab]{20}$" }, /"pattern" at "#" needs.* over 3000 states/],
  [{ pattern: "^.{600}$" }, /too large.* 512 states/],
  [{ enum: ["a"], maxLength: 3 }, /"maxLength" at "#" is not supported beside enum/],
  [{ oneOf: [{ type: "integer" }, { type: "number" }] }, /"oneOf" at "#" has branches/],
  [{ $ref: "other.json" }, /"\$ref" at "#" must point into this schema/],
  [{ anyOf: [{ $ref: "#" }, { type: "null" }] }, /"\$ref".* leads back to itself/],
  [{ properties: { a: { $ref: "#" } }, required: ["a"] }, /accepts no value/],
  [{ type: "integer", minimum: 0.2, maximum: 0.8 }, /accepts no value/],
  [{ minItems: 1e9 }, /too large/],
  [{ minLength: 1e15 }, /too large/],
  [{ prefixItems: Array.from({ length: 256 }, (_, n) => ({ maxLength: 100 + n })) }, /over 255 different values/],
  [{ allOf: doubling }, /too large/],
  [{ $ref: "#/$defs/0", $defs: references }, /too (deep|large)/],
])("a schema that cannot be enforced is refused by name (%#)", (schema, message) => {
  const refusal = { code: "invalid_argument", field: "schema", message: expect.stringMatching(message) };
  expect(() => toEbnf(constraintOf(json(schema)))).toThrow(expect.objectContaining(refusal));
});
