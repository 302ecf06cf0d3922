import { hash } from "node:crypto";
import { defaultThreads, loadRunner } from "@slipstream/kernels";
import { readTextFiles } from "@slipstream/model";
import { type ServedModel, SlipstreamError } from "@slipstream/protocol";
import { buildModel } from "./architectures/index.ts";
import { sizeCache } from "./cache/sizing.ts";
import { attentionShape } from "./cost/work.ts";
import { Engine } from "./engine.ts";
import { type EngineOptions, resolveLimits } from "./options.ts";

/** Generous, since too little has requests preempted, and too much only delays some when the cache is nearly full. */
const FIRST_EXPECTED_OUTPUT_TOKENS = 1024;

/** Loads a model, sizes its KV cache and returns an engine that is ready for requests. */
export async function startEngine(options: EngineOptions, load = loadRunner): Promise<Engine> {
  const { folder, device, quantization = "none", kvType = "auto", randomWeights = false, machineShare = 1 } = options;
  const limits = resolveLimits(device, options);
  const [{ program, contextTokens, vocabularySize, weightsId }, textFiles] = await Promise.all([
    buildModel(folder, { randomWeights }),
    readTextFiles(folder, { chatTemplatePath: options.chatTemplatePath }),
  ]);
  const maxPositions = options.maxModelTokens ?? contextTokens;
  if (maxPositions > contextTokens) {
    throw new SlipstreamError(
      "invalid_argument",
      `--max-model-len is ${maxPositions}, and the model's context is ${contextTokens} tokens`,
    );
  }
  const threads = options.threads ?? Math.max(1, Math.floor(defaultThreads() * machineShare));
  const loading = load(program, { device, threads, quantization, kvType, maxPositions, ...limits });
  const textHash = digest(Object.entries(textFiles).sort(([left], [right]) => (left < right ? -1 : 1)));
  const runner = await loading;
  try {
    const { blocks, retainedBlocks, maxModelTokens } = sizeCache(options, runner.info, contextTokens);
    await runner.allocateCache(program.poolWindowTokens.map(() => blocks));
    const model: ServedModel = {
      name: options.name,
      ready: true,
      fingerprint: `fp_${digest([weightsId, textHash, quantization, runner.info.numerics]).slice(0, 16)}`,
      weightsId,
      maxModelTokens,
      vocabularySize,
      textHash,
      textFiles: async () => textFiles,
    };
    return new Engine(model, runner, {
      ...limits,
      pools: program.poolWindowTokens.map((windowTokens) => ({ windowTokens, blocks, retainedBlocks })),
      attention: attentionShape(program.poolWindowTokens, runner.info.blockBytes),
      expectedOutputTokens: FIRST_EXPECTED_OUTPUT_TOKENS,
    });
  } catch (error) {
    runner.close();
    throw error;
  }
}

function digest(value: unknown): string {
  return hash("sha256", JSON.stringify(value));
}
