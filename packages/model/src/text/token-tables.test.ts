import fc from "fast-check";
import { expect, test } from "vitest";
import { TokenTables } from "./token-tables.ts";

const SCRAPS = ['"', "\\", "[", "]", "{", "}", ":", ",", "999", "$&", " ", "▁", "vocab", "merges", '"merges":['];
const token = fc.array(fc.constantFrom(...SCRAPS), { minLength: 1, maxLength: 3 }).map((scraps) => scraps.join(""));

test("the tables come out and go back whatever their tokens spell, and however the file is laid out", () => {
  const property = fc.property(
    fc.uniqueArray(token, { minLength: 1 }),
    fc.constantFrom(0, 2),
    fc.boolean(),
    fc.boolean(),
    (tokens, indent, isUnigram, mergesFirst) => {
      const vocab = isUnigram
        ? tokens.map((each) => [each, -1.5])
        : Object.fromEntries(tokens.map((each, id) => [each, id]));
      const merges = tokens.map((each) => [each, each]);
      const model = isUnigram ? { vocab } : mergesFirst ? { merges, vocab } : { vocab, merges };
      const file = { added_tokens: tokens.map((content) => ({ content })), model, decoder: null };
      const tables = new TokenTables(JSON.stringify(file, null, indent));
      const rest = JSON.parse(tables.rest);
      expect(Object.values(rest.model).map((table) => typeof table)).toEqual(Object.keys(model).map(() => "string"));
      expect(JSON.parse(tables.stringify(rest))).toEqual(file);
      expect([tables.size(), tables.spellings()]).toEqual([tokens.length, tokens]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a file that is cut short inside a table stays invalid", () => {
  expect(() => JSON.parse(new TokenTables('{"model": {"vocab": {"a": 0, "b').rest)).toThrow(SyntaxError);
});
