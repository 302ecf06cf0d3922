import type { Device } from "@slipstream/kernels";
import { blocksFor, SlipstreamError } from "@slipstream/protocol";
import type { Probe } from "./probe.ts";

/** The rows of one stream that a step is timed with, as when it verifies drafts. */
export const VERIFIED_ROWS = [4, 8];
export const MOST_VERIFIED_ROWS = Math.max(...VERIFIED_ROWS);

/** What to measure. */
export interface Workload {
  /** Ascending, from 1. */
  readonly batchSizes: readonly number[];
  /** The tokens that each decoding stream has behind it. */
  readonly contextTokens: number;
  readonly prefillTokens: number;
}

const DEFAULTS: Readonly<Record<Device, Workload>> = {
  cpu: { batchSizes: [1, 2, 4, 8, 16, 32, 64], contextTokens: 128, prefillTokens: 512 },
  cuda: { batchSizes: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512], contextTokens: 128, prefillTokens: 4096 },
};

/** A default is cut to fit the model. A choice that does not fit is refused. */
export function resolveWorkload(device: Device, chosen: Partial<Workload>, modelTokens: number): Workload {
  const length = (flag: string, key: "contextTokens" | "prefillTokens", most: number): number => {
    const tokens = chosen[key] ?? Math.min(DEFAULTS[device][key], most);
    if (tokens <= most) return tokens;
    throw new SlipstreamError("invalid_argument", `${flag} is ${tokens}, and this model's context allows ${most}`);
  };
  const batchSizes = [...new Set([1, ...(chosen.batchSizes ?? DEFAULTS[device].batchSizes)])];
  return {
    batchSizes: batchSizes.sort((left, right) => left - right),
    contextTokens: length("--context-tokens", "contextTokens", modelTokens - MOST_VERIFIED_ROWS),
    prefillTokens: length("--prefill-tokens", "prefillTokens", modelTokens),
  };
}

/** One step of `rows` sampled positions for each stream. No two streams share a block. */
export function decodeProbe({ contextTokens }: Workload, streams: number, rows = 1): Probe {
  const streamBlocks = blocksFor(contextTokens + rows);
  const span = { start: contextTokens, tokenCount: rows, outputCount: rows };
  return [Array.from({ length: streams }, (_, stream) => ({ ...span, firstBlock: stream * streamBlocks }))];
}

/** One prompt up to its first token, in the chunks of an engine that has nothing else to do. */
export function prefillProbe({ prefillTokens }: Workload, chunkTokens: number): Probe {
  return Array.from({ length: Math.ceil(prefillTokens / chunkTokens) }, (_, chunk) => {
    const start = chunk * chunkTokens;
    const tokenCount = Math.min(chunkTokens, prefillTokens - start);
    return [{ start, tokenCount, outputCount: start + tokenCount === prefillTokens ? 1 : 0, firstBlock: 0 }];
  });
}

/** The blocks of each pool that these probes use. */
export function blocksUsed(probes: readonly Probe[]): number {
  return Math.max(
    ...probes.flat(2).map(({ firstBlock, start, tokenCount }) => firstBlock + blocksFor(start + tokenCount)),
  );
}
