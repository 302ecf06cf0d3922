/** Sets of characters as the bytes that spell them in a JSON string. XGrammar's classes match bytes, not characters. */
import { CharSet } from "refa";
import { type Alternative, literal, type Rules } from "./rules.ts";

export const MAX_CHARACTER = 0x10ffff;

const range = (min: number, max: number) => CharSet.fromRange(MAX_CHARACTER, { min, max });
const ESCAPED = [...'"\\\b\f\n\r\t'].map((letter) => letter.charCodeAt(0));
const PLAIN = range(0x20, 0xd7ff)
  .union(range(0xe000, MAX_CHARACTER))
  .without(CharSet.fromCharacters(MAX_CHARACTER, [0x22, 0x5c]));

/** All but surrogates, and the control characters that JSON has no short escape for. */
export const SPELLABLE = PLAIN.union(...ESCAPED.map((code) => range(code, code)));

/** The last character that takes one, two and three bytes. */
const LENGTH_ENDS = [0x7f, 0x7ff, 0xffff];
const CONTINUATION_BITS = 6;

type ByteRange = readonly [number, number];

/** Each alternative starts with a terminal, so that a token of several characters is judged when the grammar compiles. */
export function spell(characters: CharSet, rules: Rules): Alternative[] {
  const sequences = characters.intersect(PLAIN).ranges.flatMap(({ min, max }) => utf8Ranges(min, max));
  const ascii = sequences.filter((bytes) => bytes.length === 1).flat();
  const longer = sequences.filter((bytes) => bytes.length > 1);
  const escapes = ESCAPED.filter((code) => characters.has(code)).map((code) =>
    literal(String.fromCharCode(code)).slice(2, -1),
  );
  const shared = (alternatives: Alternative[]) => rules.shared(JSON.stringify(alternatives), () => alternatives);
  return [
    ...(ascii.length > 0 ? [[byteClass(ascii)]] : []),
    ...longer.map(([lead, ...rest]) => [
      byteClass([lead as ByteRange]),
      shared([rest.map((each) => byteClass([each]))]),
    ]),
    ...(escapes.length > 0 ? [[literal("\\"), shared(escapes.map((letter) => [literal(letter)]))]] : []),
  ];
}

/** XGrammar would turn a class of one byte into the character of that number, so the first range is given twice. */
export function byteClass(ranges: readonly ByteRange[]): string {
  const code = (byte: number) => `\\u${byte.toString(16).padStart(4, "0")}`;
  return `[${[...ranges.slice(0, 1), ...ranges].map(([min, max]) => `${code(min)}-${code(max)}`).join("")}]`;
}

/** Cuts a range of characters into parts in which each byte runs over a range of its own. */
function utf8Ranges(min: number, max: number): ByteRange[][] {
  const splitAfter = (last: number) => [...utf8Ranges(min, last), ...utf8Ranges(last + 1, max)];
  const lengthEnd = LENGTH_ENDS.find((end) => min <= end && end < max);
  if (lengthEnd !== undefined) return splitAfter(lengthEnd);
  const [first, last] = [Buffer.from(String.fromCodePoint(min)), Buffer.from(String.fromCodePoint(max))];
  for (let trailing = 1; trailing < first.length; trailing++) {
    const low = (1 << (CONTINUATION_BITS * trailing)) - 1;
    if ((min | low) === (max | low)) continue;
    if ((min & low) !== 0) return splitAfter(min | low);
    if ((max & low) !== low) return splitAfter((max & ~low) - 1);
  }
  return [[...first].map((byte, index) => [byte, last[index] as number])];
}
