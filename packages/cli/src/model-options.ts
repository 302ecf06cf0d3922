import type { ModelOptions } from "@slipstream/engine";
import { chooseDevice } from "@slipstream/kernels";
import { ensureAddon } from "./ensure-addon.ts";
import { fetchModel } from "./fetch-model.ts";
import type { ModelFlags } from "./flags/engine.ts";

/** Chooses the device first, so that a missing GPU is reported before a long download. */
export async function resolveModelOptions(
  model: string,
  { device: wanted, revision, randomWeights, threads, quantize, kvCacheDtype }: ModelFlags,
): Promise<{ options: ModelOptions; deviceReason: string }> {
  await ensureAddon();
  const { device, reason } = chooseDevice(wanted);
  const folder = await fetchModel(model, { revision, weights: !randomWeights });
  const options = { folder, device, threads, randomWeights, quantization: quantize, kvType: kvCacheDtype };
  return { options, deviceReason: reason };
}
