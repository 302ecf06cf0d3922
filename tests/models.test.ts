import { loadRunner } from "@slipstream/kernels";
import { backendsUnderTest } from "@slipstream/kernels/testing";
import { readConfig } from "@slipstream/model";
import { describe, expect, it } from "vitest";
import { buildModel } from "../packages/engine/src/architectures/index.ts";
import { ropeFrequencies } from "../packages/engine/src/architectures/rope.ts";
import { CPU_TOLERANCE, FAMILIES, logprobErrors, readReference, tinyModel } from "./support/reference.ts";

// Emulated back ends take minutes over 300 positions, so they run only when asked for by name.
const backends = backendsUnderTest()
  .filter((backend) => !backend.slow || process.env.SLIPSTREAM_TEST_BACKENDS)
  .map((backend) => {
    const { name, device } = backend;
    const choice = device === "cpu" ? { device, instructionSet: name } : { device };
    const load = (program, options) => loadRunner(program, { ...options, ...choice });
    return [name, name === "cuda_host" ? backend : { ...backend, load }];
  });

/** A GPU rounds to bf16 as transformers' own bf16 run does, but at other points: it may stray twice as far. */
function tolerance({ device }, { bf16Error }) {
  return device === "cpu"
    ? { max: CPU_TOLERANCE, mean: CPU_TOLERANCE }
    : { max: 2 * bf16Error.max, mean: 2 * bf16Error.mean };
}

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
  ...["llama", "qwen2", "gpt2"].map((family) => [family, "one bias dropped", withoutLastBias]),
];

describe.each(backends)("tiny checkpoints on %s", (_, backend) => {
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
