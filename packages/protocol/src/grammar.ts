/** The texts that an output may be. A gateway describes them, and the engine that samples enforces them. */
export type Grammar =
  | { readonly kind: "text"; readonly text: string }
  /** A little white space, or none. */
  | { readonly kind: "space" }
  /** A value that a JSON Schema accepts. A refusal of the schema names `field`. */
  | { readonly kind: "json"; readonly schema: unknown; readonly field: string }
  | { readonly kind: "sequence" | "choice"; readonly parts: readonly Grammar[] }
  /** Any number of times, or never. */
  | { readonly kind: "repeat"; readonly part: Grammar }
  /** Any text, up to and including the first `marker`. */
  | { readonly kind: "until"; readonly marker: string }
  /** Any text, to the end of the output. If `marker` occurs in it, `rest` follows. */
  | { readonly kind: "triggered"; readonly marker: string; readonly rest: Grammar }
  /** Any text, to the end of the output, that starts with none of these ASCII characters. */
  | { readonly kind: "prose"; readonly notStarting: string };

export interface Constraint {
  /** A `Grammar` as JSON, which is how it is sent, compared and cached. */
  readonly grammar: string;
  /** The request's field that asked for it, for refusals. */
  readonly field: string;
}
