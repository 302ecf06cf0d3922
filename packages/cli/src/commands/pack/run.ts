import { resolve } from "node:path";
import { writePack } from "@slipstream/engine";
import type { PackQuantization } from "@slipstream/model/pack";
import { ensureAddon } from "../../ensure-addon.ts";
import { fetchModel } from "../../fetch-model.ts";
import { print } from "../../output.ts";
import { withProgressBar } from "../../progress-bar.ts";
import { stopSignal } from "../../stop-signal.ts";

export interface PackFlags {
  readonly output: string;
  readonly quantize: PackQuantization;
  readonly revision?: string;
  readonly randomWeights?: boolean;
}

export async function runPack(model: string, { output, quantize, revision, randomWeights }: PackFlags): Promise<void> {
  await ensureAddon();
  const folder = await fetchModel(model, { revision, weights: !randomWeights });
  const outputPath = resolve(output);
  await withProgressBar(`Packing ${model}`, (onProgress) =>
    writePack({ folder, outputPath, quantization: quantize, randomWeights, onProgress, signal: stopSignal() }),
  );
  print(outputPath);
}
