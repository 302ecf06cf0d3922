import { BYTE_LETTERS } from "@slipstream/model";
import { maskWords } from "@slipstream/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { allows } from "./mask-bits.ts";
import { EMPTY_RUN, StringLengths } from "./string-lengths.ts";

const CHARACTERS = ["a", " ", "é", "각", "🧑", "\\n", '\\"', "\\\\", "\\u00e9", "\\ud83e\\uddd1"];
const lettersOf = (text) => [...Buffer.from(text)].map((byte) => BYTE_LETTERS[byte]).join("");

test("wherever a string is cut into tokens, one is allowed exactly when it begins no character past the limit", () => {
  const characters = fc.array(fc.constantFrom(...CHARACTERS).map(lettersOf), { minLength: 1, maxLength: 12 });
  const property = fc.property(characters, fc.nat(), fc.nat(12), (spelled, draw, room) => {
    const body = spelled.join("");
    const cut = draw % body.length;
    const starts = spelled.map((_, index) => spelled.slice(0, index).join("").length);
    const begunBefore = (end) => starts.filter((start) => start < end).length;
    const whole = `${body}","next`;
    const ends = Array.from({ length: whole.length - cut }, (_, index) => cut + index + 1);
    const tokens = ends.map((end) => whole.slice(cut, end));
    const lengths = new StringLengths([...tokens, ...body]);
    const limit = begunBefore(cut) + room;
    let run = { ...EMPTY_RUN, limit };
    for (let index = 0; index < cut; index++) run = lengths.after(run, tokens.length + index);

    const mask = new Int32Array(maskWords(tokens.length + body.length)).fill(-1);
    lengths.narrow(mask, run);
    for (const [token, end] of ends.entries()) {
      const isUsable = lengths.vocabulary[token] !== "";
      if (isUsable) expect(allows(mask, token), tokens[token]).toBe(begunBefore(end) <= limit);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
