import type { Calibration } from "@slipstream/engine";
import { print } from "../../output.ts";

type Quality = Calibration["layers"][number];

const percent = (share: number): string => `${(100 * share).toFixed(2)}%`;

function describe({ active, predicted, missed }: Quality): string {
  return `${percent(active)} of neurons active, ${percent(predicted)} predicted, miss rate ${percent(missed && missed / active)}`;
}

export function printLayer(quality: Quality, index: number, count: number): void {
  process.stderr.write(`Calibrated layer ${index + 1} of ${count}: ${describe(quality)}\n`);
}

export function printCalibration({ layers, fittedTokens, heldOutTokens, perplexity }: Calibration): void {
  const mean = (share: keyof Quality): number => layers.reduce((sum, layer) => sum + layer[share], 0) / layers.length;
  const { exact, predicted } = perplexity;
  const change = `${predicted >= exact ? "+" : ""}${percent(predicted / exact - 1)}`;
  print(`The predictor was fitted to ${fittedTokens} tokens. On ${heldOutTokens} held-out tokens:`);
  print(`  ${describe({ active: mean("active"), predicted: mean("predicted"), missed: mean("missed") })}`);
  print(`  perplexity ${exact.toFixed(2)} without it and ${predicted.toFixed(2)} with it (${change})`);
}
