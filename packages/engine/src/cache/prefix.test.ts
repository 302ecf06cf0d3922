import { expect, test } from "vitest";
import { BlockPool } from "./block-pool.ts";
import { cachedPrefixBlocks } from "./prefix.ts";

function poolHolding(windowTokens, hashes) {
  const pool = new BlockPool({ windowTokens, blocks: 8, retainedBlocks: 8 });
  for (const hash of hashes) pool.release(pool.publish(pool.take(), hash));
  return pool;
}

test.each([
  ["abcde", "e", 5],
  ["abcd", "be", 2],
  ["abcd", "e", 0],
  ["bcde", "abcde", 0],
])("with %s in the full pool and %s in the window's, %i blocks are reusable", (full, windowed, blocks) => {
  expect(cachedPrefixBlocks([poolHolding(Infinity, full), poolHolding(32, windowed)], [..."abcde"])).toBe(blocks);
});
