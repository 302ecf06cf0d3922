import { PROBE_COUNT } from "./probes.ts";

/** Symbols in a row: names of rules, and terminals in XGrammar's EBNF. */
export type Alternative = readonly string[];

const MAX_RULES = 10_000;
/** A state that takes most words costs a pass over the vocabulary to compile: about 10 ms for 50,000 tokens. */
const MAX_WIDE_STATES = 512;

/** Why a schema cannot be enforced, worded to follow the name of its field. */
export class Refusal extends Error {}

export function literal(text: string): string {
  return JSON.stringify(text);
}

/** A grammar in the making. A rule may turn out to match nothing: what needs it is then left out. */
export class Rules {
  /** The `maxLength` that each probe stands for. */
  readonly lengthLimits: number[] = [];
  readonly #names = new Map<string, string>();
  readonly #bodies = new Map<string, readonly Alternative[]>();
  #count = 0;
  #wideStates = 0;

  add(alternatives: readonly Alternative[]): string {
    const name = this.reserve();
    this.define(name, alternatives);
    return name;
  }

  /** The one rule for `key`. It can be asked for again while it is built, which makes it recursive. */
  shared(key: string, build: (self: string) => readonly Alternative[]): string {
    let name = this.#names.get(key);
    if (name === undefined) {
      name = this.reserve();
      this.#names.set(key, name);
      this.define(name, build(name));
    }
    return name;
  }

  reserve(): string {
    if (this.#count === MAX_RULES) throw new Refusal(`is too large: it needs over ${MAX_RULES} rules`);
    return `r${this.#count++}`;
  }

  define(name: string, alternatives: readonly Alternative[]): void {
    this.#bodies.set(name, alternatives);
  }

  countWideState(): void {
    if (++this.#wideStates <= MAX_WIDE_STATES) return;
    throw new Refusal(`is too large: its patterns, formats and lengths need over ${MAX_WIDE_STATES} states`);
  }

  /** Returns the index of its probe. */
  addLengthLimit(maxLength: number): number {
    if (this.lengthLimits.push(maxLength) < PROBE_COUNT) return this.lengthLimits.length - 1;
    throw new Refusal(`is too large: it has over ${PROBE_COUNT - 1} different values of maxLength`);
  }

  /** The rules that some finite text matches. */
  satisfiable(): Set<string> {
    const found = new Set<string>();
    const users = new Map<string, string[]>();
    for (const [name, alternatives] of this.#bodies) {
      for (const symbol of new Set(alternatives.flat())) users.get(symbol)?.push(name) ?? users.set(symbol, [name]);
    }
    const queue = [...this.#bodies.keys()];
    for (const name of queue) {
      if (found.has(name) || this.#usable(name, found).length === 0) continue;
      found.add(name);
      queue.push(...(users.get(name) ?? []));
    }
    return found;
  }

  toEbnf(root: string, satisfiable: ReadonlySet<string>): string {
    const lines = [...satisfiable].map((name) => {
      const alternatives = this.#usable(name, satisfiable).map((symbols) => symbols.join(" ") || '""');
      return `${name} ::= ${alternatives.join(" | ")}`;
    });
    return `root ::= ${root}\n${lines.join("\n")}\n`;
  }

  #usable(name: string, satisfiable: ReadonlySet<string>): Alternative[] {
    const isMet = (symbol: string) => satisfiable.has(symbol) || !this.#bodies.has(symbol);
    return (this.#bodies.get(name) ?? []).filter((symbols) => symbols.every(isMet));
  }
}
