/** What an engine and its grammar threads say to each other. A thread answers its calls in order. */
import type { Constraint, TextFiles } from "@slipstream/protocol";

export interface ThreadSettings {
  readonly textFiles: TextFiles;
  readonly vocabularySize: number;
}

/** Moves a cursor over `tokens`, and asks for the mask there and after each of `drafts`. */
export interface Query {
  readonly cursor: number;
  readonly tokens: readonly number[];
  readonly drafts: readonly number[];
}

/** Makes a cursor, compiling the grammar unless it is held under `key`. */
export interface Opening {
  readonly key: string;
  readonly constraint: Constraint;
  readonly stopTokens: readonly number[];
}

export interface Call {
  /** With it, there is one query, for the new cursor. */
  readonly opening?: Opening;
  readonly queries: readonly Query[];
  /** Cursors and grammars that are no longer wanted. */
  readonly closedCursors: readonly number[];
  readonly droppedKeys: readonly string[];
}

/** `masks` has a row for each position, up to any at which no token is allowed. */
export type Answer =
  | { readonly masks: Int32Array; readonly spentMs: number }
  | { readonly refusal: { readonly message: string; readonly field: string | undefined } };
