import { type DFA, TooManyNodesError } from "refa";
import { automatonRule, complement, intersection, MAX_STATES, matching } from "./automata.ts";
import { byteClass, SPELLABLE, spell } from "./characters.ts";
import { STRING_FORMATS } from "./formats.ts";
import { MOST_COUNTED, PROBE_BYTE } from "./probes.ts";
import { type Alternative, literal, Refusal, type Rules } from "./rules.ts";
import { refusal, type Shape } from "./shapes.ts";

const QUOTE = literal('"');
const HEX = "[0-9a-fA-F]";
/** Counting takes a state for each character, so a long `minLength` is counted in blocks, which share their states. */
const BLOCK = 128;
/** Where a cursor's limit would cut a longer alternative short, the grammar itself counts up to this many. */
const MOST_COUNTED_BESIDE_LONGER = 256;
/** The states that may be spent on keeping an object's other keys apart from its declared ones. */
const KEY_STATES = 128;

/** The strings that one value may be, by all of its shapes. A cursor's limit would hold for every one of them. */
export interface StringChoice {
  readonly longest: number;
  /** Of the shapes that take any text, one with the greatest `maxLength`. */
  readonly widest: Shape | undefined;
}

export function stringChoiceOf(shapes: readonly Shape[]): StringChoice {
  let longest = 0;
  let widest: Shape | undefined;
  for (const shape of shapes) {
    const { values, maxLength = Infinity } = shape;
    const lengths = values?.map((value) => (typeof value === "string" ? [...value].length : 0)) ?? [maxLength];
    longest = Math.max(longest, ...lengths);
    if (takesAnyText(shape) && (!widest || maxLength > (widest.maxLength ?? Infinity))) widest = shape;
  }
  return { longest, widest };
}

function takesAnyText({ values, patterns, format }: Shape): boolean {
  return values === undefined && patterns === undefined && !STRING_FORMATS.has(format);
}

export function stringRule(shape: Shape, path: string, rules: Rules, { longest, widest }: StringChoice): Alternative {
  const { minLength = 0, maxLength = Infinity, patterns = [], format } = shape;
  if (minLength > maxLength) return [rules.add([])];
  if (takesAnyText(shape)) {
    // The widest has all of this one's strings.
    if (shape !== widest && minLength >= (widest?.minLength ?? 0)) return [rules.add([])];
    const mostCounted = longest > maxLength ? MOST_COUNTED_BESIDE_LONGER : MOST_COUNTED;
    return [QUOTE, counted(minLength, maxLength, mostCounted, rules)];
  }

  const formatPattern = STRING_FORMATS.get(format);
  const keyword = patterns.length > 0 ? "pattern" : "format";
  try {
    const sources = formatPattern === undefined ? patterns : [...patterns, `^(${formatPattern})$`];
    const length = matching(`^[^]{${minLength},${maxLength === Infinity ? "" : maxLength}}$`);
    const texts = intersection(...(sources.map(matching) as [DFA]), length);
    return [QUOTE, automatonRule(texts, [QUOTE], rules)];
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const problem =
      error instanceof TooManyNodesError
        ? `needs, with the string's length, over ${MAX_STATES} states`
        : "must be a regular expression with no back-reference, lookaround or \\b, and with ^ and $ only at its ends";
    throw refusal(path, keyword, problem);
  }
}

/** A string that is none of `names`. Where those are long in all, it does not even start as one does. */
export function otherKeyRule(names: readonly string[], rules: Rules): Alternative {
  const fits = names.join("").length <= KEY_STATES;
  const depth = fits ? KEY_STATES : Math.ceil(KEY_STATES / names.length);
  const taken = names.map((name) => {
    const codes = [...name].map((letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}`);
    return `^${codes.slice(0, depth).join("")}${codes.length > depth ? "" : "$"}`;
  });
  return [QUOTE, automatonRule(complement(matching(taken.join("|"))), [QUOTE], rules)];
}

/** From `min` to `max` characters, and the closing quote. */
function counted(min: number, max: number, mostCounted: number, rules: Rules): string {
  if (max - min <= mostCounted) return exactly(min, atMost(max - min, rules), rules);
  const unlimited = exactly(min, repeating("any length", [QUOTE], rules), rules);
  return max === Infinity ? unlimited : rules.add([[unlimited], [probing(max, rules)]]);
}

/** Follows a string beside the rule that ends it, and allows its limit's probe between any two characters. */
function probing(maxLength: number, rules: Rules): string {
  const probe = rules.shared(`the probe of ${maxLength}`, () => [
    [PROBE_BYTE, rules.addLengthLimit(maxLength)].map((byte) => byteClass([[byte, byte]])),
  ]);
  return repeating(`up to ${probe}`, [probe], rules);
}

/** Any number of characters, and then `ending`. */
function repeating(key: string, ending: Alternative, rules: Rules): string {
  return rules.shared(key, (self) => [ending, ...anyCharacter(rules).map((bytes) => [...bytes, self])]);
}

function atMost(count: number, rules: Rules): string {
  let rest = rules.shared("quote", () => [[QUOTE]]);
  for (let left = 1; left <= count; left++) rest = character(`at most ${left}`, [rest], [[QUOTE]], rules);
  return rest;
}

function exactly(count: number, ending: string, rules: Rules): string {
  let rest = ending;
  for (let left = count; left > 0; left -= left > BLOCK ? BLOCK : 1) {
    rest = left > BLOCK ? rules.add([[block(rules), rest]]) : character(`then ${rest}`, [rest], [], rules);
  }
  return rest;
}

function block(rules: Rules): string {
  let rest: Alternative = [];
  for (let left = 1; left <= BLOCK; left++) rest = [character(`exactly ${left}`, rest, [], rules)];
  return rest[0] as string;
}

/** Any one character and then `next`, or one of `others`. */
function character(key: string, next: Alternative, others: readonly Alternative[], rules: Rules): string {
  return rules.shared(key, () => {
    rules.countWideState();
    return [...others, ...anyCharacter(rules).map((bytes) => [...bytes, ...next])];
  });
}

/** Escaped surrogates come only in pairs, which count as one character. */
function anyCharacter(rules: Rules): Alternative[] {
  const code = rules.shared("escaped code", () => [
    [literal("u"), "[0-9a-cA-CefEF]", HEX, HEX, HEX],
    [literal("u"), "[dD]", "[0-7]", HEX, HEX],
    [literal("u"), "[dD]", "[89abAB]", HEX, HEX, literal("\\u"), "[dD]", "[c-fC-F]", HEX, HEX],
    [literal("/")],
  ]);
  return [...spell(SPELLABLE, rules), [literal("\\"), code]];
}
