import fc from "fast-check";
import { expect, test } from "vitest";
import { StopMatcher } from "./stop-matcher.ts";

function run(stops, pieces, keepsStop = false) {
  const matcher = new StopMatcher(stops, keepsStop);
  const sent = [];
  for (const piece of pieces) {
    sent.push(matcher.push(piece, true));
    if (matcher.matched) break;
  }
  return { sent, text: sent.join("") + matcher.release(), matched: matcher.matched };
}

/** The definition: read a character at a time, and stop at the first that completes a stop string. */
function reference(stops, text, keepsStop) {
  for (let end = 1; end <= text.length; end++) {
    const lengths = stops.filter((stop) => text.slice(0, end).endsWith(stop)).map((stop) => stop.length);
    if (lengths.length > 0) return { text: text.slice(0, keepsStop ? end : end - Math.max(...lengths)), matched: true };
  }
  return { text, matched: false };
}

const string = (minLength, maxLength) =>
  fc.string({ unit: fc.constantFrom("a", "b", "🚀", "🚁"), minLength, maxLength });
const stopLists = fc.array(string(1, 5), { maxLength: 4 });
const splitTexts = fc.array(string(0, 5), { maxLength: 12 });
const settings = { seed: 1, numRuns: 3000 };

test("the outcome does not depend on how the text is split", () => {
  const property = fc.property(stopLists, splitTexts, fc.boolean(), (stops, pieces, keepsStop) => {
    expect(run(stops, pieces, keepsStop)).toMatchObject(reference(stops, pieces.join(""), keepsStop));
  });
  fc.assert(property, settings);
});

test("only the beginning of a stop string is held back, and no character is split", () => {
  const property = fc.property(stopLists, splitTexts, (stops, pieces) => {
    const { sent, text, matched } = run(stops, pieces);
    expect(sent.every((piece) => piece.isWellFormed())).toBe(true);
    const held = text.slice(sent.join("").length);
    expect(held === "" || (!matched && stops.some((stop) => stop.startsWith(held)))).toBe(true);
  });
  fc.assert(property, settings);
});

test("a stop string counts by the piece that it ends in", () => {
  const matcher = new StopMatcher(["abc", "b"], false);
  expect(matcher.push("ab", false) + matcher.push("xab", false)).toBe("abx");
  expect(matcher.matched).toBe(false);
  expect(matcher.push("c", true)).toBe("");
  expect(matcher.matched).toBe(true);
});
