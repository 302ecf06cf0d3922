import type { Device, RunnerInfo } from "@slipstream/kernels";
import { BLOCK_TOKENS, blocksFor, SlipstreamError } from "@slipstream/protocol";
import { sum } from "../statistics.ts";

const MIB = 2 ** 20;

/** A GPU keeps a little back for graphs and kernels that load later. The CPU's memory is shared with everything else. */
const FREE_MEMORY_SHARE: Readonly<Record<Device, number>> = { cpu: 0.5, cuda: 0.97 };
const HEADROOM_BYTES: Readonly<Record<Device, number>> = { cpu: 0, cuda: 768 * MIB };
/**
 * On the CPU a block takes memory from its first write on. By default the pool grows past what running sequences
 * hold only until this many tokens are cached; a pool sized by the user caches all that it can.
 */
const CPU_RETAINED_TOKENS = 16_384;
/** With a tiny model, free memory would buy more blocks than are worth indexing. */
const MAX_DEFAULT_TOKENS = 2 ** 23;

export interface CacheWishes {
  readonly device: Device;
  readonly kvCacheTokens?: number;
  readonly maxModelTokens?: number;
  readonly machineShare?: number;
}

export interface CacheSize {
  /** In each pool. */
  readonly blocks: number;
  readonly retainedBlocks: number;
  readonly maxModelTokens: number;
}

export function sizeCache(wishes: CacheWishes, info: RunnerInfo, contextTokens: number): CacheSize {
  const { device, kvCacheTokens, maxModelTokens, machineShare = 1 } = wishes;
  const blockBytes = sum(info.blockBytes);
  const affordableBytes = (info.freeBytes * FREE_MEMORY_SHARE[device] - HEADROOM_BYTES[device]) * machineShare;
  const defaultBlocks = Math.min(Math.floor(affordableBytes / blockBytes), blocksFor(MAX_DEFAULT_TOKENS));
  const blocks =
    kvCacheTokens === undefined ? Math.max(1, defaultBlocks, blocksFor(maxModelTokens ?? 0)) : blocksFor(kvCacheTokens);
  const tokens = blocks * BLOCK_TOKENS;

  if (blocks * blockBytes > info.freeBytes) {
    const needed = `a KV cache of ${tokens} tokens needs ${Math.ceil((blocks * blockBytes) / MIB)} MiB`;
    throw new SlipstreamError("invalid_argument", `${needed}, and ${Math.floor(info.freeBytes / MIB)} MiB are free`);
  }
  if (maxModelTokens !== undefined && maxModelTokens > tokens) {
    throw new SlipstreamError(
      "invalid_argument",
      `--max-model-len is ${maxModelTokens}, and the KV cache holds ${tokens} tokens`,
    );
  }
  const growsWithUse = device === "cpu" && kvCacheTokens === undefined;
  return {
    blocks,
    retainedBlocks: growsWithUse ? blocksFor(CPU_RETAINED_TOKENS) : blocks,
    maxModelTokens: maxModelTokens ?? Math.min(contextTokens, tokens),
  };
}
