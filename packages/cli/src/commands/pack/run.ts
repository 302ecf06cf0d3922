import { existsSync } from "node:fs";
import { access, constants } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { prepareFolder, writeCalibratedPack, writePack } from "@slipstream/engine";
import type { PackQuantization } from "@slipstream/model/pack";
import { SlipstreamError } from "@slipstream/protocol";
import { ensureAddon } from "../../ensure-addon.ts";
import { fetchModel } from "../../fetch-model.ts";
import { print } from "../../output.ts";
import { withProgressBar } from "../../progress-bar.ts";
import { stopSignal } from "../../stop-signal.ts";
import { printCalibration, printLayer } from "./calibration-report.ts";

export interface PackFlags {
  readonly output: string;
  readonly quantize: PackQuantization;
  readonly calibrate?: string;
  readonly predictorRank?: number;
  readonly revision?: string;
  readonly randomWeights?: boolean;
}

export async function runPack(model: string, flags: PackFlags): Promise<void> {
  const { calibrate: textPath, predictorRank: rank, revision, randomWeights } = flags;
  if (rank !== undefined && textPath === undefined) {
    throw new SlipstreamError("invalid_argument", "--predictor-rank needs --calibrate");
  }
  const outputPath = resolve(flags.output);
  await checkOutput(outputPath);
  await ensureAddon();
  const folder = await fetchModel(model, { revision, weights: !randomWeights });
  const calibration = await withProgressBar(`Packing ${model}`, async (onProgress) => {
    const options = {
      folder,
      outputPath,
      quantization: flags.quantize,
      randomWeights,
      onProgress,
      signal: stopSignal(),
    };
    if (textPath === undefined) return void (await writePack(options));
    return writeCalibratedPack({ ...options, textPath, rank, onLayer: printLayer });
  });
  if (calibration) printCalibration(calibration);
  print(outputPath);
}

/** Before the download. It makes no folder, since one that is named like the model would then be taken for it. */
async function checkOutput(path: string): Promise<void> {
  let nearest = path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  try {
    // The slash refuses a file.
    await access(`${nearest}/`, constants.W_OK);
    if (nearest === path) await prepareFolder(path);
  } catch (cause) {
    throw new SlipstreamError("invalid_argument", `--output: ${(cause as Error).message}`, { cause });
  }
}
