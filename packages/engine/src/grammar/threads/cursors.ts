import xgrammar, { type CompiledGrammar, type GrammarCompiler, type GrammarMatcher } from "@mlc-ai/web-xgrammar";
import { readOutputSpellings } from "@slipstream/model";
import { invalidField, maskWords } from "@slipstream/protocol";
import { toEbnf } from "../ebnf/to-ebnf.ts";
import type { Opening, Query, ThreadSettings } from "./messages.ts";

interface Cursor extends Opening {
  readonly matcher: GrammarMatcher;
}

/**
 * Compiled grammars, and each sequence's place in one. Requests differ in their stop tokens, so XGrammar is given one
 * of its own, past the model's vocabulary, and a mask allows a request's wherever XGrammar allows that one.
 */
export class Cursors {
  readonly #settings: ThreadSettings;
  readonly #grammars = new Map<string, CompiledGrammar>();
  readonly #cursors = new Map<number, Cursor>();
  #compiler: GrammarCompiler | undefined;

  constructor(settings: ThreadSettings) {
    this.#settings = settings;
  }

  async open(cursor: number, opening: Opening): Promise<void> {
    const grammar = this.#grammars.get(opening.key) ?? (await this.#compile(toEbnf(opening.constraint)));
    this.#grammars.set(opening.key, grammar);
    this.#cursors.set(cursor, { ...opening, matcher: await xgrammar.GrammarMatcher.createGrammarMatcher(grammar) });
  }

  close(cursor: number): void {
    this.#cursors.get(cursor)?.matcher.dispose();
    this.#cursors.delete(cursor);
  }

  /** Its open cursors go on. */
  drop(key: string): void {
    this.#grammars.get(key)?.dispose();
    this.#grammars.delete(key);
  }

  /** After a draft that its own position's mask forbids, nothing that is sampled is kept, so all is allowed. */
  async masks({ cursor, tokens, drafts }: Query): Promise<Int32Array> {
    const state = this.#cursors.get(cursor) as Cursor;
    const { matcher, constraint } = state;
    if (!tokens.every((token) => matcher.acceptToken(token)))
      throw invalidField("generated", "does not keep to the grammar");
    let mask = await this.#nextMask(state);
    if (isEmpty(mask)) throw invalidField(constraint.field, "needs a character that this model has no token for");
    if (drafts.length === 0) return mask;

    const masks = new Int32Array((drafts.length + 1) * mask.length).fill(-1);
    masks.set(mask);
    let taken = 0;
    for (const draft of drafts) {
      if (state.stopTokens.includes(draft) || !allows(mask, draft)) break;
      matcher.acceptToken(draft);
      mask = await this.#nextMask(state);
      masks.set(mask, ++taken * mask.length);
    }
    if (taken > 0) matcher.rollBack(taken);
    return isEmpty(mask) ? masks.subarray(0, taken * mask.length) : masks;
  }

  async #nextMask({ matcher, stopTokens }: Cursor): Promise<Int32Array> {
    const end = this.#settings.vocabularySize;
    const mask = await matcher.getNextTokenBitmask();
    const canEnd = allows(mask, end);
    mask[end >> 5] = (mask[end >> 5] as number) & ~(-1 << (end & 31));
    for (const token of canEnd ? stopTokens : []) mask[token >> 5] = (mask[token >> 5] as number) | (1 << (token & 31));
    return mask.subarray(0, maskWords(end));
  }

  /** The vocabulary is read only now, so that a schema is refused without waiting for it. */
  async #compile(ebnf: string): Promise<CompiledGrammar> {
    if (this.#compiler === undefined) {
      const { textFiles, vocabularySize: end } = this.#settings;
      const spellings = [...readOutputSpellings(textFiles, end), ""];
      const tokens = await xgrammar.TokenizerInfo.createTokenizerInfo(spellings, "byte_level", false, end + 1, end);
      this.#compiler = await xgrammar.GrammarCompiler.createGrammarCompiler(tokens, false);
    }
    const parsed = await xgrammar.Grammar.fromEBNF(ebnf);
    const compiled = await this.#compiler.compileGrammar(parsed);
    parsed.dispose();
    return compiled;
  }
}

function isEmpty(mask: Int32Array): boolean {
  for (let word = 0; word < mask.length; word++) if (mask[word] !== 0) return false;
  return true;
}

function allows(mask: Int32Array, token: number): boolean {
  return (((mask[token >> 5] as number) >> (token & 31)) & 1) === 1;
}
