import { BLOCK_TOKENS, type BlockHash, blocksFor, firstLiveBlock } from "@slipstream/protocol";
import type { BlockPool } from "./block-pool.ts";

const NOT_HELD = -1;

/** The most blocks that a decoding sequence holds. A window seldom starts on a block's edge, and drafts follow it. */
export function windowBlocks(windowTokens: number): number {
  return blocksFor(windowTokens) + 2;
}

/** The blocks that one sequence holds in one pool. */
export class BlockTable {
  readonly pool: BlockPool;
  /** The block of position p is at index floor(p / BLOCK_TOKENS). Those before `#firstHeld` have left the window. */
  readonly blocks: number[] = [];
  readonly #prefixBlocks: number;
  #firstHeld: number;

  /** Starts after a cached prefix, and holds the part of it that is still in the window. */
  constructor(pool: BlockPool, prefix: readonly BlockHash[]) {
    this.pool = pool;
    this.#prefixBlocks = prefix.length;
    this.#firstHeld = this.firstLiveBlock(prefix.length * BLOCK_TOKENS);
    for (const [index, hash] of prefix.entries()) {
      this.blocks.push(index < this.#firstHeld ? NOT_HELD : pool.share(hash));
    }
  }

  firstLiveBlock(position: number): number {
    return firstLiveBlock(position, this.pool.shape.windowTokens);
  }

  /** How long the sequence could grow if it took every free block. */
  get reachableTokens(): number {
    return (this.blocks.length + this.pool.freeBlocks) * BLOCK_TOKENS;
  }

  /**
   * The free blocks that are enough to reach this length. Once it has a window of its own, blocks return as fast as
   * they are taken. Those of its prefix may not, since others may hold them too.
   */
  blocksToReach(tokens: number): number {
    const { windowTokens, blocks: poolBlocks } = this.pool.shape;
    const { length } = this.blocks;
    const own = length - Math.max(this.#firstHeld, this.#prefixBlocks);
    const notHeld = poolBlocks - (length - this.#firstHeld);
    return Math.max(0, Math.min(blocksFor(tokens) - length, windowBlocks(windowTokens) - own, notHeld));
  }

  /** Whether it holds a block that `trim` would give up at this position. */
  holdsBehind(position: number): boolean {
    return this.#firstHeld < this.firstLiveBlock(position);
  }

  growTo(tokens: number): void {
    while (this.blocks.length * BLOCK_TOKENS < tokens) this.blocks.push(this.pool.take());
  }

  publish(index: number, hash: BlockHash): void {
    this.blocks[index] = this.pool.publish(this.blocks[index] as number, hash);
  }

  /** Gives up the blocks that neither `position` nor any later one attends to. */
  trim(position: number): void {
    for (const firstLive = this.firstLiveBlock(position); this.#firstHeld < firstLive; this.#firstHeld++) {
      this.pool.release(this.blocks[this.#firstHeld] as number);
    }
  }

  /** The last block goes first, and so is evicted first: a prefix is of use without its end, but not the reverse. */
  release(): void {
    while (this.blocks.length > this.#firstHeld) this.pool.release(this.blocks.pop() as number);
  }
}
