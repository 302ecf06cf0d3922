/** The cursor's part in `maxLength`, which ebnf/probes.ts explains. Text here is in GPT-2's letter for each byte. */
import { BYTE_LETTERS } from "@slipstream/model";
import { MOST_COUNTED, PROBE_BYTE, PROBE_COUNT } from "../ebnf/probes.ts";
import { allows, forbid } from "./mask-bits.ts";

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
  readonly #longestToken: number;

  /** A token that begins like a probe is never allowed, nor one that could open a string and pass its limit. */
  constructor(spellings: readonly string[]) {
    const isUsable = (spelling: string) =>
      !spelling.includes(PROBE_LETTER) && spelling.length - `${spelling}"`.indexOf('"') <= MOST_COUNTED;
    const usable = spellings.map((spelling) => (isUsable(spelling) ? spelling : ""));
    this.vocabulary = [...usable, "", ...BYTE_LETTERS.slice(0, PROBE_COUNT).map((letter) => PROBE_LETTER + letter)];
    this.#modelTokens = spellings.length;
    this.#longestToken = usable.reduce((longest, { length }) => Math.max(longest, length), 0);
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
    const limit = Math.max(run.limit ?? MOST_COUNTED, run.characters);
    const room = limit - run.characters;
    if (room >= this.#longestToken) return;
    for (let token = 0; token < this.#modelTokens; token++) {
      const spelling = this.vocabulary[token] as string;
      if (spelling.length > room && allows(mask, token) && exceeds(run, spelling, limit)) forbid(mask, token);
    }
  }
}

function exceeds(start: Run, spelling: string, limit: number): boolean {
  let run = start;
  for (const letter of spelling) {
    run = afterLetter(run, letter);
    if (run === EMPTY_RUN) return false;
    if (run.characters > limit) return true;
  }
  return false;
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
