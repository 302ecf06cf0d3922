import { describe, expect, it } from "vitest";
import { openRunner } from "./addon-runner.ts";
import { checkAgainstCpu } from "./self-check.ts";
import { syntheticProgram } from "./synthetic-program.ts";
import { backendsUnderTest } from "./testing/backends.ts";
import { DEFAULT_OPTIONS } from "./testing/driver.ts";
import { formatsOf, LAYER_NORMED, TINY, UNQUANTIZED } from "./testing/shapes.ts";

const OPTIONS = { ...DEFAULT_OPTIONS, device: "cuda" };
const EXPERTS = { count: 4, expertsPerToken: 2, normalizeWeights: true };
const MODELS = [
  { name: "Llama", model: syntheticProgram({ ...TINY, heads: 4, headSize: 128 }) },
  { name: "Qwen3", model: syntheticProgram({ ...TINY, heads: 2, headSize: 128, headNorms: true }) },
  {
    name: "Qwen3-MoE",
    model: syntheticProgram({ ...TINY, heads: 2, headSize: 128, headNorms: true, experts: EXPERTS }),
  },
  {
    name: "Gemma 3",
    model: syntheticProgram({ ...TINY, heads: 2, headSize: 256, headNorms: true, outputNorms: true }),
  },
  { name: "GPT-2", model: syntheticProgram({ ...TINY, ...LAYER_NORMED, type: "f32", heads: 1, headSize: 64 }) },
];
const cpu = (program, options) => openRunner("cpu", program, options);

describe.each(backendsUnderTest())("the check at start passes $name", (backend) => {
  describe.each(formatsOf(backend))("with $name", (format) => {
    it.each(backend.slow && format !== UNQUANTIZED ? MODELS.slice(-1) : MODELS)("for $name", async ({ model }) => {
      await expect(checkAgainstCpu(backend.load, cpu, model, { ...OPTIONS, ...format })).resolves.toBeUndefined();
    });
  });
});

describe.each(formatsOf({ hasFp8: true }))("the check at start, with $name,", (format) => {
  const check = (gpu) => checkAgainstCpu(gpu, cpu, MODELS[0].model, { ...OPTIONS, ...format });

  it("refuses a device whose attention is wrong", async () => {
    const faulty = (program, options) => cpu({ ...program, poolWindowTokens: [16] }, options);
    await expect(check(faulty)).rejects.toThrow("disagree with the CPU's");
  });

  it.each([
    ["experts are", MODELS[2].model, { expertsPerToken: 1 }],
    ["normed outputs are", MODELS[3].model, { outputNorm: undefined }],
  ])("refuses a device whose %s wrong", async (_, model, fault) => {
    const faulty = (program, options) =>
      cpu({ ...program, operations: program.operations.map((operation) => ({ ...operation, ...fault })) }, options);
    await expect(checkAgainstCpu(faulty, cpu, model, { ...OPTIONS, ...format })).rejects.toThrow("disagree");
  });

  it("refuses a device that is wrong only when it decodes", async () => {
    const faulty = async (program, options) => {
      const runner = await cpu(program, options);
      const submit = async (plan) => {
        const result = await runner.submit(plan);
        return plan.tokens.length === 1 ? { ...result, logprobs: result.logprobs.map((value) => value - 1.5) } : result;
      };
      return { ...runner, submit };
    };
    await expect(check(faulty)).rejects.toThrow("disagree with the CPU's");
  });
});
