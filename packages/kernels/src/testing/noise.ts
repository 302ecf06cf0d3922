/** The counter-based noise of native/runner/sampling.h, written again. */

const wrap = (value: bigint) => BigInt.asUintN(64, value);

export function mix64(value: bigint): bigint {
  let x = wrap(value);
  x = wrap((x ^ (x >> 30n)) * 0xbf58476d1ce4e5b9n);
  x = wrap((x ^ (x >> 27n)) * 0x94d049bb133111ebn);
  return x ^ (x >> 31n);
}

/** Gives 32 unsigned bits for each index. */
export function noiseOf(key: bigint): (index: number) => number {
  const low = Number(key & 0xffffffffn);
  const high = Number(key >> 32n);
  return (index) => {
    let x = Math.imul(index ^ low, 0x9e3779b1);
    x = (Math.imul(x ^ (x >>> 16), 0x21f0aaad) + high) | 0;
    x = Math.imul(x ^ (x >>> 15), 0x735a2d97);
    x = Math.imul(x ^ (x >>> 15), 0x846ca68b);
    return (x ^ (x >>> 16)) >>> 0;
  };
}

/** A seeded source of test data. */
export class Random {
  readonly #noise: (index: number) => number;
  #drawn = 0;

  constructor(seed: number) {
    this.#noise = noiseOf(mix64(BigInt(seed) + 0x5eedn));
  }

  below(limit: number): number {
    return this.#noise(this.#drawn++) % limit;
  }

  list(length: number, limit: number): number[] {
    return Array.from({ length }, () => this.below(limit));
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)] as Item;
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const keyed = items.map((item) => ({ item, key: this.below(2 ** 32) }));
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }
}
