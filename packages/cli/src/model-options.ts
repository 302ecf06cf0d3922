import { type ModelOptions, streamableFolder } from "@slipstream/engine";
import { chooseDevice, type Device } from "@slipstream/kernels";
import { ensureAddon } from "./ensure-addon.ts";
import { fetchModel } from "./fetch-model.ts";
import type { ModelFlags } from "./flags/engine.ts";
import { withProgressBar } from "./progress-bar.ts";

/** Chooses the device first, so that a missing GPU is reported before a long download. */
export async function resolveModelOptions(
  model: string,
  flags: ModelFlags,
): Promise<{ options: ModelOptions; deviceReason: string }> {
  await ensureAddon();
  const { device, reason } = chooseDevice(flags.device);
  const { threads, quantize: quantization, kvCacheDtype: kvType, predictor } = flags;
  return {
    options: { ...(await prepareWeights(model, flags, device)), device, threads, quantization, kvType, predictor },
    deviceReason: reason,
  };
}

/** Downloads the model, and packs it if it is to be served from disk and its own files do not allow that. */
export async function prepareWeights(
  model: string,
  { revision, randomWeights, quantize: quantization, weightMemory }: ModelFlags,
  device: Device,
): Promise<Pick<ModelOptions, "folder" | "randomWeights" | "offload">> {
  const folder = await fetchModel(model, { revision, weights: !randomWeights });
  if (weightMemory === undefined) return { folder, randomWeights };
  await ensureAddon();
  const streamable = await withProgressBar(`Packing ${model} into the cache`, (onProgress) =>
    streamableFolder({ folder, randomWeights, quantization, device, onProgress }),
  );
  return { folder: streamable, offload: { weightMemoryBytes: weightMemory } };
}
