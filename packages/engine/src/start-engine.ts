import { loadRunner } from "@slipstream/kernels";
import { sizeCache } from "./cache/sizing.ts";
import { Engine } from "./engine.ts";
import { loadModel } from "./load-model.ts";
import type { EngineOptions } from "./options.ts";

/** Loads a model, sizes its KV cache and returns an engine that is ready for requests. */
export async function startEngine(options: EngineOptions, load = loadRunner): Promise<Engine> {
  const { runner, contextTokens, allocate } = await loadModel(options, load);
  try {
    const { model, scheduling } = await allocate(sizeCache(options, runner.info, contextTokens));
    return new Engine(model, runner, scheduling);
  } catch (error) {
    runner.close();
    throw error;
  }
}
