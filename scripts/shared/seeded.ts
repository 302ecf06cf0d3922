import { uniforms } from "@slipstream/loadtest";

/** Random choices that depend on the key alone. */
export class Seeded {
  readonly #key: readonly (string | number)[];
  #draws = 0;

  constructor(...key: (string | number)[]) {
    this.#key = key;
  }

  /** Whole numbers from `min` to `max`, both included. */
  integers(count: number, min: number, max: number): number[] {
    return uniforms(count, ...this.#key, this.#draws++).map((value) => min + Math.floor(value * (max - min + 1)));
  }

  integer(min: number, max: number): number {
    return this.integers(1, min, max)[0] as number;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.integer(0, items.length - 1)] as T;
  }

  /** Words drawn from a list, with spaces between. */
  text(words: readonly string[], count: number): string {
    return this.integers(count, 0, words.length - 1)
      .map((index) => words[index])
      .join(" ");
  }

  shuffled<T>(items: readonly T[]): T[] {
    const rest = [...items];
    return items.flatMap(() => rest.splice(this.integer(0, rest.length - 1), 1));
  }
}
