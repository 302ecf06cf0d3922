/** The cursor's part in `maxLength`, which ebnf/probes.ts explains. Text here is in GPT-2's letter for each byte. */
import { BYTE_LETTERS } from "@slipstream/model";
import { maskWords } from "@slipstream/protocol";
import { MOST_COUNTED, PROBE_BYTE, PROBE_COUNT } from "../ebnf/probes.ts";
import { allow, allows, forbid, intersect } from "./mask-bits.ts";

const PROBE_LETTER = BYTE_LETTERS[PROBE_BYTE] as string;
/** A character's first byte has a leading one for each of its bytes, where it has several. */
const UTF8_LENGTHS = new Map(BYTE_LETTERS.map((letter, byte) => [letter, Math.clz32(~byte << 24)]));

/** The output since its last quote that was not escaped. Inside a string, that is the string so far. */
export interface Run {
  /** An escape counts as the character that it stands for. */
  readonly characters: number;
  /** The start of the last of them, while there is more of it to come. */
  readonly unfinished: string;
  /** The most characters that it may have, once a mask has shown that. */
  readonly limit?: number;
}

export const EMPTY_RUN: Run = { characters: 0, unfinished: "" };

export class StringLengths {
  /** The model's tokens, an end token, and the probes. */
  readonly vocabulary: readonly string[];
  readonly #modelTokens: number;
  /** For each count below the longest token's length, the mask of those that begin at most so many characters. */
  readonly #fitting: readonly Int32Array[];

  /** A token that begins like a probe is never allowed, nor one that could open a string and pass its limit. */
  constructor(spellings: readonly string[]) {
    const isUsable = (spelling: string) =>
      !spelling.includes(PROBE_LETTER) && spelling.length - `${spelling}"`.indexOf('"') <= MOST_COUNTED;
    const usable = spellings.map((spelling) => (isUsable(spelling) ? spelling : ""));
    this.vocabulary = [...usable, "", ...BYTE_LETTERS.slice(0, PROBE_COUNT).map((letter) => PROBE_LETTER + letter)];
    this.#modelTokens = spellings.length;
    this.#fitting = fittingMasks(usable);
  }

  after(run: Run, token: number): Run {
    return [...(this.vocabulary[token] as string)].reduce(afterLetter, run);
  }

  /** Reads a mask from between two characters. Where strings with several limits are possible, the least holds. */
  limitIn(mask: Int32Array, limits: readonly number[]): number {
    const allowsProbe = (index: number) => allows(mask, this.#modelTokens + 1 + index);
    return allowsProbe(PROBE_COUNT - 1) ? Infinity : Math.min(...limits.filter((_, index) => allowsProbe(index)));
  }

  /** Forbids the tokens that would begin a character past the run's limit. */
  narrow(mask: Int32Array, run: Run): void {
    const room = Math.max((run.limit ?? MOST_COUNTED) - run.characters, 0);
    const fitting = this.#fitting[room];
    if (fitting === undefined) return;
    if (run.unfinished === "") {
      intersect(mask, fitting);
      return;
    }
    // Few tokens can go on with a character, and what they add depends on its start.
    for (let token = 0; token < this.#modelTokens; token++) {
      if (allows(mask, token) && charactersBegun(run, this.vocabulary[token] as string) > room) forbid(mask, token);
    }
  }
}

function fittingMasks(spellings: readonly string[]): Int32Array[] {
  const longest = spellings.reduce((most, { length }) => Math.max(most, length), 0);
  const byCount = Array.from({ length: longest + 1 }, (): number[] => []);
  for (const [token, spelling] of spellings.entries()) byCount[charactersBegun(EMPTY_RUN, spelling)]?.push(token);
  const soFar = new Int32Array(maskWords(spellings.length));
  return byCount.slice(0, longest).map((tokens) => {
    for (const token of tokens) allow(soFar, token);
    return soFar.slice();
  });
}

/** By a token, before it ends the run. */
function charactersBegun(start: Run, spelling: string): number {
  let run = start;
  for (const letter of spelling) {
    const next = afterLetter(run, letter);
    if (next === EMPTY_RUN) break;
    run = next;
  }
  return run.characters - start.characters;
}

function afterLetter({ characters, unfinished, limit }: Run, letter: string): Run {
  if (letter === '"' && unfinished !== "\\") return EMPTY_RUN;
  const character = unfinished + letter;
  return {
    characters: unfinished === "" ? characters + 1 : characters,
    unfinished: character.length < lengthOf(character) ? character : "",
    limit,
  };
}

/** The bytes that a character takes, as far as its start tells. */
function lengthOf(start: string): number {
  if (start[0] !== "\\") return UTF8_LENGTHS.get(start[0] as string) as number;
  if (start[1] !== "u") return "\\n".length;
  return /^..d[89ab]/i.test(start) ? "\\ud83e\\uddd1".length : "\\u00e9".length;
}
