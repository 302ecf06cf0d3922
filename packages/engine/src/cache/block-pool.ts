import assert from "node:assert/strict";
import type { BlockHash, CacheWatcher } from "@slipstream/protocol";

export interface PoolShape {
  readonly windowTokens: number;
  readonly blocks: number;
  /** While more blocks than this are cached, the oldest is reused before a block that was never written. */
  readonly retainedBlocks: number;
}

/**
 * The blocks of the layers that share one window size. A block is in one of four states: never used, held by
 * sequences, cached (full, unheld and found by its hash) or empty.
 */
export class BlockPool {
  readonly shape: PoolShape;
  readonly #holders: Int32Array;
  /** One entry for each block that has been used. Blocks are first used in order, which keeps memory compact. */
  readonly #hashes: (BlockHash | undefined)[] = [];
  readonly #byHash = new Map<BlockHash, number>();
  readonly #empty: number[] = [];
  /** The cached blocks form a ring, in order of release, through a head at index `shape.blocks`. */
  readonly #newer: Int32Array;
  readonly #older: Int32Array;
  #cachedCount = 0;
  #watcher: CacheWatcher | undefined;

  constructor(shape: PoolShape) {
    this.shape = shape;
    this.#holders = new Int32Array(shape.blocks);
    this.#newer = new Int32Array(shape.blocks + 1).fill(shape.blocks, shape.blocks);
    this.#older = new Int32Array(shape.blocks + 1).fill(shape.blocks, shape.blocks);
  }

  /** How many times `take` can be called. */
  get freeBlocks(): number {
    return this.shape.blocks - this.#hashes.length + this.#empty.length + this.#cachedCount;
  }

  /** Holds a block to write in. */
  take(): number {
    assert(this.freeBlocks > 0, "a block was taken from a full pool");
    const block = this.#empty.pop() ?? this.#takeUnused() ?? this.#evictOldest();
    this.#holders[block] = 1;
    return block;
  }

  has(hash: BlockHash): boolean {
    return this.#byHash.has(hash);
  }

  /** Tells the watcher of every block that can be found now, and then of each change. It replaces an earlier one. */
  watch(watcher: CacheWatcher): void {
    this.#watcher = watcher;
    for (const hash of this.#byHash.keys()) watcher(hash, true);
  }

  /** Holds a published block, to read. */
  share(hash: BlockHash): number {
    const block = this.#byHash.get(hash);
    assert(block !== undefined, "a block that is not cached was shared");
    if (this.#addHolders(block, 1) === 1) this.#unlink(block);
    return block;
  }

  /** Makes a full block findable. Returns the block to hold from now on: an equal one, if the pool already had it. */
  publish(block: number, hash: BlockHash): number {
    if (this.has(hash)) {
      this.release(block);
      return this.share(hash);
    }
    this.#hashes[block] = hash;
    this.#byHash.set(hash, block);
    this.#watcher?.(hash, true);
    return block;
  }

  release(block: number): void {
    if (this.#addHolders(block, -1) > 0) return;
    if (this.#hashes[block] === undefined) this.#empty.push(block);
    else this.#linkAsNewest(block);
  }

  /** With no sequence running, checks that every block is accounted for exactly once. */
  audit(): void {
    const head = this.shape.blocks;
    const cached: number[] = [];
    for (let block = this.#newer[head] as number; block !== head; block = this.#newer[block] as number) {
      assert(this.#byHash.get(this.#hashes[block] ?? "") === block, "a cached block cannot be found by its hash");
      cached.push(block);
    }
    assert(cached.length === this.#byHash.size, "a hash names a block that is not cached");
    assert(new Set([...cached, ...this.#empty]).size === this.#hashes.length, "a block has leaked");
    assert(this.freeBlocks === this.shape.blocks, "a block was freed twice");
  }

  #addHolders(block: number, change: number): number {
    const holders = (this.#holders[block] as number) + change;
    assert(holders >= 0, "a block was released twice");
    this.#holders[block] = holders;
    return holders;
  }

  #takeUnused(): number | undefined {
    if (this.#hashes.length === this.shape.blocks || this.#cachedCount > this.shape.retainedBlocks) return undefined;
    return this.#hashes.push(undefined) - 1;
  }

  #evictOldest(): number {
    const block = this.#newer[this.shape.blocks] as number;
    this.#unlink(block);
    const hash = this.#hashes[block] as BlockHash;
    this.#byHash.delete(hash);
    this.#watcher?.(hash, false);
    this.#hashes[block] = undefined;
    return block;
  }

  #linkAsNewest(block: number): void {
    const head = this.shape.blocks;
    const newest = this.#older[head] as number;
    this.#newer[newest] = block;
    this.#older[block] = newest;
    this.#newer[block] = head;
    this.#older[head] = block;
    this.#cachedCount++;
  }

  #unlink(block: number): void {
    const older = this.#older[block] as number;
    const newer = this.#newer[block] as number;
    this.#newer[older] = newer;
    this.#older[newer] = older;
    this.#cachedCount--;
  }
}
