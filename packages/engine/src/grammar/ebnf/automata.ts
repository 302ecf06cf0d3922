/** Regular sets of texts, which can be intersected exactly, and become rules with no ambiguity. */
import { CharSet, type Concatenation, DFA, JS, NFA, type NoParent } from "refa";
import { MAX_CHARACTER, SPELLABLE, spell } from "./characters.ts";
import type { Alternative, Rules } from "./rules.ts";

export const MAX_STATES = 3000;

const OPTIONS = { maxCharacter: MAX_CHARACTER };
const LOWERCASE = CharSet.fromRange(MAX_CHARACTER, { min: 0x61, max: 0x7a });

const limited = () => new DFA.LimitedNodeFactory(MAX_STATES);

/** The texts in which the pattern is found. Throws for one with a back-reference, or any assertion but `^` and `$` at its ends. */
export function matching(pattern: string): DFA {
  // Unicode mode refuses needless escapes, such as \_, which other languages accept.
  const source = pattern.replace(
    /\\([^a-zA-Z0-9])/gu,
    (_, letter: string) => `\\u{${letter.codePointAt(0)?.toString(16)}}`,
  );
  const { expression } = JS.Parser.fromLiteral({ source, flags: "u" }).parse({
    assertions: "unknown",
    backreferences: "throw",
    simplify: false,
    getUnknownId: (element) => element.raw,
  });
  for (const anchor of ["^", "$"]) padUnanchored(expression.alternatives, anchor);
  const nfa = NFA.fromRegex(expression, OPTIONS, {}, new NFA.LimitedNodeFactory(MAX_STATES));
  return minimal(DFA.fromFA(nfa, limited()));
}

/** Takes the anchor off one end of each alternative. One that has none may have any text there. */
function padUnanchored(alternatives: NoParent<Concatenation>[], anchor: string): void {
  for (const { elements } of alternatives) {
    const edge = elements.at(anchor === "^" ? 0 : -1);
    if (edge?.type === "Alternation") padUnanchored(edge.alternatives, anchor);
    else if (edge?.type === "Unknown" && edge.id === anchor) elements.splice(elements.indexOf(edge), 1);
    else {
      const anyCharacter = { type: "CharacterClass", characters: CharSet.all(MAX_CHARACTER) } as const;
      const alternatives = [{ type: "Concatenation" as const, elements: [anyCharacter] }];
      const anyText = { type: "Quantifier", lazy: false, min: 0, max: Infinity, alternatives } as const;
      elements.splice(anchor === "^" ? 0 : elements.length, 0, anyText);
    }
  }
}

export function intersection(first: DFA, ...others: readonly DFA[]): DFA {
  return others.reduce((both, other) => minimal(DFA.fromIntersection(both, other, limited())), first);
}

export function complement(texts: DFA): DFA {
  const others = texts.copy();
  others.complement();
  return others;
}

function minimal(texts: DFA): DFA {
  texts.minimize();
  return texts;
}

/** A rule for each state. Returns the first: one of the texts, as it is written in a JSON string, and then `ending`. */
export function automatonRule(texts: DFA, ending: Alternative, rules: Rules): string {
  const names = new Map([...texts.nodes()].map((state) => [state, rules.reserve()]));
  for (const [state, name] of names) {
    const moves = [...state.out.invert(MAX_CHARACTER)];
    const isWide = moves.some(
      ([next, letters]) => next !== state && letters.intersect(LOWERCASE).size > LOWERCASE.size / 2,
    );
    if (isWide) rules.countWideState();
    const alternatives = moves.flatMap(([next, letters]) =>
      spell(letters.intersect(SPELLABLE), rules).map((bytes) => [...bytes, names.get(next) as string]),
    );
    rules.define(name, texts.finals.has(state) ? [ending, ...alternatives] : alternatives);
  }
  return names.get(texts.initial) as string;
}
