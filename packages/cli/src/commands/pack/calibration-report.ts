import type { Calibration } from "@slipstream/engine";
import { percent } from "@slipstream/protocol";
import { print } from "../../output.ts";

type Quality = Calibration["layers"][number];

function describe({ active, predicted, missed }: Quality): string {
  return `${percent(active, 2)} of neurons active, ${percent(predicted, 2)} predicted, miss rate ${percent(missed && missed / active, 2)}`;
}

export function printLayer(quality: Quality, index: number, count: number): void {
  process.stderr.write(`Calibrated layer ${index + 1} of ${count}: ${describe(quality)}\n`);
}

export function printCalibration({ layers, fittedTokens, heldOutTokens, perplexity }: Calibration): void {
  const mean = (share: keyof Quality): number => layers.reduce((sum, layer) => sum + layer[share], 0) / layers.length;
  const { exact, predicted } = perplexity;
  const change = `${predicted >= exact ? "+" : ""}${percent(predicted / exact - 1, 2)}`;
  print(`The predictor was fitted to ${fittedTokens} tokens. On ${heldOutTokens} held-out tokens:`);
  print(`  ${describe({ active: mean("active"), predicted: mean("predicted"), missed: mean("missed") })}`);
  print(`  perplexity ${exact.toFixed(2)} without it and ${predicted.toFixed(2)} with it (${change})`);
}
