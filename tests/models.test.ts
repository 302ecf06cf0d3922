import { readConfig } from "@slipstream/model";
import { describe, expect, it } from "vitest";
import { buildModel } from "../packages/engine/src/architectures/index.ts";
import { ropeFrequencies } from "../packages/engine/src/architectures/rope.ts";
import { FAMILIES, logprobErrors, modelBackends, readReference, tinyModel, tolerance } from "./support/reference.ts";

function withRopeBase(factor) {
  return (program, config) => {
    const { rotaryFrequencies, headSize } = program.operations.find((op) => op.kind === "attend");
    const rope_parameters = { ...config.rope_parameters, rope_theta: config.rope_parameters.rope_theta * factor };
    const parts = [ropeFrequencies({ rope_parameters }, headSize)];
    return { ...program, vectors: program.vectors.with(rotaryFrequencies, { parts }) };
  };
}

const withWindow = (change) => (program) => ({
  ...program,
  poolWindowTokens: program.poolWindowTokens.map((window) => window + change),
});

function withoutLastBias(program) {
  const index = program.operations.findLastIndex((op) => op.bias !== undefined);
  const { bias, ...operation } = program.operations[index];
  return { ...program, operations: program.operations.with(index, operation) };
}

const FAULTS = [
  ...["llama", "mistral", "qwen2", "qwen3"].map((family) => [family, "a RoPE base twice too large", withRopeBase(2)]),
  ...["mistral", "qwen2"].map((family) => [family, "a window one too long", withWindow(1)]),
  ...["mistral", "qwen2"].map((family) => [family, "a window one too short", withWindow(-1)]),
  ...["llama", "qwen2", "gpt2", "opt"].map((family) => [family, "one bias dropped", withoutLastBias]),
];

describe.each(modelBackends())("tiny checkpoints on %s", (_, backend) => {
  it.each(FAMILIES)("%s gives the log-probabilities of float32 transformers over 300 positions", async (family) => {
    const reference = readReference(family);
    const { program, vocabularySize } = await buildModel(tinyModel(family));
    expect(vocabularySize).toBe(reference.vocabularySize);
    const errors = await logprobErrors(backend, program, reference);
    expect(errors.max).toBeLessThan(tolerance(backend, reference).max);
    expect(errors.mean).toBeLessThan(tolerance(backend, reference).mean);
  });

  it.each(FAULTS)("%s with %s breaks the tolerance", async (family, _fault, damage) => {
    const reference = readReference(family);
    const { program } = await buildModel(tinyModel(family));
    const errors = await logprobErrors(backend, damage(program, await readConfig(tinyModel(family))), reference);
    expect(errors.max).toBeGreaterThan(tolerance(backend, reference).max);
  });
});
