/**
 * `npx tsx scripts/bench/windows.ts FOLDER FREE_MIB PROMPT_TOKENS` starts a model with random weights as if so much
 * memory were free beside them. It prints the context that fits, and the resident memory that a prompt adds.
 */
import { startEngine } from "@slipstream/engine";
import { loadRunner } from "@slipstream/kernels";
import { resolveModel } from "@slipstream/model";
import { complete, requestOf, tokensOf } from "../../packages/engine/src/testing/requests.ts";

const MIB = 2 ** 20;
const [path = "build/shapes/gemma-3-1b", freeMib = "256", promptTokens = "4900"] = process.argv.slice(2);

const folder = await resolveModel(path, { weights: false });
const engine = await startEngine(
  { name: "model", folder, device: "cpu", randomWeights: true, quantization: "int8" },
  async (program, options) => {
    const runner = await loadRunner(program, options);
    return { ...runner, info: { ...runner.info, freeBytes: Number(freeMib) * MIB } };
  },
);
const startBytes = process.memoryUsage.rss();
await complete(engine, requestOf(tokensOf(1, Number(promptTokens)), { maxTokens: 1 }));
const [startMib, endMib] = [startBytes, process.memoryUsage.rss()].map((bytes) => Math.round(bytes / MIB));
console.log(`a context of ${engine.models()[0]?.maxModelTokens} tokens; ${startMib} MiB resident, and then ${endMib}`);
engine.close();
