import { createHash } from "node:crypto";
import type { Range } from "./shape.ts";
import type { PassKey } from "./workload.ts";

/** Numbers strictly between 0 and 1 that depend on the key alone, and so not on the order in which replies arrive. */
export function uniforms(count: number, ...key: readonly (string | number)[]): number[] {
  const bytes = createHash("shake256", { outputLength: 4 * count })
    .update(key.join("/"))
    .digest();
  const values: number[] = [];
  for (let offset = 0; offset < bytes.length; offset += 4) values.push((bytes.readUInt32LE(offset) + 0.5) / 2 ** 32);
  return values;
}

/** Evenly spaced lengths in a random order: every round and every seed then asks for the same amount of work. */
export function spreadLengths({ min, max }: Range, count: number, key: PassKey, purpose: string): number[] {
  return uniforms(count, key.seed, key.pass, purpose)
    .map((rank, index) => ({ rank, length: min + Math.floor(((index + 0.5) / count) * (max - min + 1)) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ length }) => length);
}

/** Send times of a Poisson process, given that `count` arrivals fall in the time that its rate allows for them. */
export function arrivalsMs(count: number, ratePerSecond: number, key: PassKey): number[] {
  const spanMs = (count / ratePerSecond) * 1000;
  return uniforms(count, key.seed, key.pass, "arrivals")
    .map((value) => value * spanMs)
    .sort((a, b) => a - b);
}
