import xgrammar, { type CompiledGrammar, type GrammarCompiler, type GrammarMatcher } from "@mlc-ai/web-xgrammar";
import { readOutputSpellings } from "@slipstream/model";
import { invalidField } from "@slipstream/protocol";
import { type Ebnf, toEbnf } from "../ebnf/to-ebnf.ts";
import { allow, allows, isEmpty, truncated } from "./mask-bits.ts";
import type { Opening, Query, ThreadSettings } from "./messages.ts";
import { EMPTY_RUN, type Run, StringLengths } from "./string-lengths.ts";

interface Vocabulary {
  readonly compiler: GrammarCompiler;
  readonly lengths: StringLengths;
}

interface Compiled extends Pick<Ebnf, "lengthLimits">, Pick<Vocabulary, "lengths"> {
  readonly grammar: CompiledGrammar;
}

interface Cursor extends Opening, Compiled {
  readonly matcher: GrammarMatcher;
  /** Followed only where the grammar has length limits. */
  run: Run;
}

/**
 * Compiled grammars, and each sequence's place in one. Requests differ in their stop tokens, so XGrammar is given one
 * of its own, past the model's vocabulary, and a mask allows a request's wherever XGrammar allows that one.
 */
export class Cursors {
  readonly #settings: ThreadSettings;
  readonly #grammars = new Map<string, Compiled>();
  readonly #cursors = new Map<number, Cursor>();
  #vocabulary: Vocabulary | undefined;

  constructor(settings: ThreadSettings) {
    this.#settings = settings;
  }

  async open(cursor: number, opening: Opening): Promise<void> {
    const compiled = this.#grammars.get(opening.key) ?? (await this.#compile(toEbnf(opening.constraint)));
    this.#grammars.set(opening.key, compiled);
    const matcher = await xgrammar.GrammarMatcher.createGrammarMatcher(compiled.grammar);
    this.#cursors.set(cursor, { ...opening, ...compiled, matcher, run: { ...EMPTY_RUN, limit: Infinity } });
  }

  close(cursor: number): void {
    this.#cursors.get(cursor)?.matcher.dispose();
    this.#cursors.delete(cursor);
  }

  /** Its open cursors go on. */
  drop(key: string): void {
    this.#grammars.get(key)?.grammar.dispose();
    this.#grammars.delete(key);
  }

  /** After a draft that its own position's mask forbids, nothing that is sampled is kept, so all is allowed. */
  async masks({ cursor, tokens, drafts }: Query): Promise<Int32Array> {
    const state = this.#cursors.get(cursor) as Cursor;
    for (const token of tokens) await accept(state, token);
    let mask = await this.#nextMask(state);
    if (isEmpty(mask)) throw invalidField(state.constraint.field, "needs a character that this model has no token for");
    if (drafts.length === 0) return mask;

    const masks = new Int32Array((drafts.length + 1) * mask.length).fill(-1);
    masks.set(mask);
    const drafting = { ...state };
    let taken = 0;
    for (const draft of drafts) {
      if (state.stopTokens.includes(draft) || !allows(mask, draft)) break;
      await accept(drafting, draft);
      mask = await this.#nextMask(drafting);
      masks.set(mask, ++taken * mask.length);
    }
    if (taken > 0) state.matcher.rollBack(taken);
    return isEmpty(mask) ? masks.subarray(0, taken * mask.length) : masks;
  }

  async #nextMask({ matcher, lengths, run, stopTokens }: Cursor): Promise<Int32Array> {
    const end = this.#settings.vocabularySize;
    const whole = await matcher.getNextTokenBitmask();
    const canEnd = allows(whole, end);
    const mask = truncated(whole, end);
    lengths.narrow(mask, run);
    if (canEnd) for (const token of stopTokens) allow(mask, token);
    return mask;
  }

  /** The vocabulary is read only now, so that a schema is refused without waiting for it. */
  async #compile({ text, lengthLimits }: Ebnf): Promise<Compiled> {
    this.#vocabulary ??= await readVocabulary(this.#settings);
    const { compiler, lengths } = this.#vocabulary;
    const parsed = await xgrammar.Grammar.fromEBNF(text);
    const grammar = await compiler.compileGrammar(parsed);
    parsed.dispose();
    return { grammar, lengthLimits, lengths };
  }
}

async function readVocabulary({ textFiles, vocabularySize: end }: ThreadSettings): Promise<Vocabulary> {
  const lengths = new StringLengths(readOutputSpellings(textFiles, end));
  const spellings = [...lengths.vocabulary];
  const tokens = await xgrammar.TokenizerInfo.createTokenizerInfo(
    spellings,
    "byte_level",
    false,
    spellings.length,
    end,
  );
  return { compiler: await xgrammar.GrammarCompiler.createGrammarCompiler(tokens, false), lengths };
}

/** A run's limit is read after the same token however the output is grouped into queries, so the masks are the same. */
async function accept(cursor: Cursor, token: number): Promise<void> {
  const { matcher, lengths, lengthLimits } = cursor;
  if (!matcher.acceptToken(token)) throw invalidField("generated", "does not keep to the grammar");
  if (lengthLimits.length === 0) return;
  const run = lengths.after(cursor.run, token);
  const canProbe = run.limit === undefined && run.unfinished === "";
  cursor.run = canProbe ? { ...run, limit: lengths.limitIn(await matcher.getNextTokenBitmask(), lengthLimits) } : run;
}
