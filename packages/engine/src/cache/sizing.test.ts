import { expect, test } from "vitest";
import { sizeCache } from "./sizing.ts";

const MIB = 2 ** 20;
const memory = (freeMib) => ({ blockBytes: [MIB / 4, (3 * MIB) / 4], freeBytes: freeMib * MIB });

test.each([
  [{ device: "cpu" }, 4000, { blocks: 2000, retainedBlocks: 512, maxModelTokens: 8192 }],
  [{ device: "cpu", machineShare: 0.25 }, 4000, { blocks: 500, maxModelTokens: 8192 }],
  [{ device: "cpu" }, 100, { blocks: 50, maxModelTokens: 1600 }],
  [{ device: "cpu", maxModelTokens: 2000 }, 100, { blocks: 63, maxModelTokens: 2000 }],
  [{ device: "cpu", kvCacheTokens: 64_000 }, 4000, { blocks: 2000, retainedBlocks: 2000 }],
  [{ device: "cpu", kvCacheTokens: 100 }, 4000, { blocks: 4, maxModelTokens: 128 }],
  [{ device: "cuda" }, 60_000, { blocks: 57_432, retainedBlocks: 57_432, maxModelTokens: 8192 }],
])("%j with %i MiB free", (wishes, freeMib, size) => {
  expect(sizeCache(wishes, memory(freeMib), 8192)).toMatchObject(size);
});

test.each([
  [{ kvCacheTokens: 6400 }, "a KV cache of 6400 tokens needs 200 MiB, and 100 MiB are free"],
  [{ kvCacheTokens: 64, maxModelTokens: 65 }, "--max-model-len is 65, and the KV cache holds 64 tokens"],
])("%j is refused with both numbers", (wishes, message) => {
  expect(() => sizeCache({ device: "cpu", ...wishes }, memory(100), 8192)).toThrow(message);
});
