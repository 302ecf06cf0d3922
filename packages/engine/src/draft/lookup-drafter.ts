import type { Draft, Drafter, DraftSubject } from "./drafter.ts";

/** A search tries this many earlier places, latest first, and compares this far back at each. */
const MAX_CANDIDATES = 16;
const MAX_COMPARED_TOKENS = 64;
/** Long matches are found by their last few tokens, since a common token has too many places to try. */
const WIDE_KEY_TOKENS = 3;
/** A match of this length is taken to go on half of the time, until the verifier has calibrated it. */
const EVEN_ODDS_TOKENS = 3;
/** A short match says little of what comes far after it. */
const DRAFTS_PER_MATCHED_TOKEN = 4;

/** For each place in a sequence, the last place before it whose `width` preceding tokens hash alike, or 0. */
class Chains {
  previous = new Int32Array(0);
  #latest = new Int32Array(0);
  #indexed = 0;
  readonly #width: number;

  constructor(width: number) {
    this.#width = width;
  }

  extend({ tokens, length }: DraftSubject): void {
    if (length >= this.previous.length) {
      const capacity = 2 ** Math.ceil(Math.log2(length + 256));
      this.previous = new Int32Array(capacity);
      this.#latest = new Int32Array(capacity);
      this.#indexed = 0;
    }
    const shift = Math.clz32(this.#latest.length - 1);
    for (let place = Math.max(this.#width, this.#indexed + 1); place <= length; place++) {
      let hash = 0;
      for (let back = this.#width; back > 0; back--)
        hash = Math.imul(hash + (tokens[place - back] as number), 0x9e3779b1);
      this.previous[place] = this.#latest[hash >>> shift] as number;
      this.#latest[hash >>> shift] = place;
    }
    this.#indexed = length;
  }
}

/** Follows the longest earlier match of a sequence's end. */
class SuffixMatch {
  readonly #subject: DraftSubject;
  readonly #chains = [new Chains(WIDE_KEY_TOKENS), new Chains(1)];
  /** The `#matched` tokens before `#source` equal those before `#end`. */
  #source = 0;
  #matched = 0;
  #end = 0;

  constructor(subject: DraftSubject) {
    this.#subject = subject;
  }

  draft(aheadTokens: number): Draft {
    const { tokens: known, length } = this.#subject;
    // A longest match that goes on is still the longest, so a run costs no search.
    for (; this.#matched > 0 && this.#end < length; this.#end++) {
      this.#matched = known[this.#source++] === known[this.#end] ? this.#matched + 1 : 0;
    }
    if (this.#matched === 0) this.#search();

    const tokens: number[] = [];
    const confidences: number[] = [];
    for (let index = 0; index < Math.min(aheadTokens, DRAFTS_PER_MATCHED_TOKEN * this.#matched); index++) {
      // A match that overlaps the end is a repeat, and goes on through the drafts themselves.
      const from = this.#source + index;
      tokens.push((from < length ? known[from] : tokens[from - length]) as number);
      confidences.push((this.#matched + index) / (this.#matched + index + EVEN_ODDS_TOKENS));
    }
    return { start: length, tokens, confidences };
  }

  #search(): void {
    const { tokens, length } = this.#subject;
    this.#end = length;
    for (const chains of this.#chains) {
      chains.extend(this.#subject);
      let place = chains.previous[length] as number;
      for (let tried = 0; place > 0 && tried < MAX_CANDIDATES; tried++, place = chains.previous[place] as number) {
        const most = Math.min(place, MAX_COMPARED_TOKENS);
        let matched = 0;
        while (matched < most && tokens[place - 1 - matched] === tokens[length - 1 - matched]) matched++;
        if (matched > this.#matched) [this.#source, this.#matched] = [place, matched];
      }
      if (this.#matched >= WIDE_KEY_TOKENS) return;
    }
  }
}

/** Proposes what followed the same tokens earlier in the same sequence. It never looks at another. */
export const lookupDrafter: Drafter = {
  open(subject, onDraft) {
    const match = new SuffixMatch(subject);
    return { follow: (aheadTokens) => onDraft(match.draft(aheadTokens)), close() {} };
  },
};
