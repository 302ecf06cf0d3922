import { BLOCK_TOKENS, type BlockHash, firstLiveBlock } from "@slipstream/protocol";
import type { BlockPool } from "./block-pool.ts";

/**
 * The most leading blocks after which every pool still holds its window. This is not the least of each pool's longest
 * hit: a pool with a window may hold what a long prefix needs, and have lost what a shorter one needs.
 */
export function cachedPrefixBlocks(pools: readonly BlockPool[], hashes: readonly BlockHash[]): number {
  const lastMisses = pools.map(() => -1);
  let longest = 0;
  for (const [index, hash] of hashes.entries()) {
    const usable = pools.map((pool, poolIndex) => {
      if (!pool.has(hash)) lastMisses[poolIndex] = index;
      return (lastMisses[poolIndex] as number) < firstLiveBlock((index + 1) * BLOCK_TOKENS, pool.shape.windowTokens);
    });
    if (!usable.includes(false)) longest = index + 1;
  }
  return longest;
}
