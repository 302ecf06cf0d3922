import { loadRunner } from "@slipstream/kernels";
import { type ModelFolder, resolveModel } from "@slipstream/model";
import { beforeAll, describe, expect, it } from "vitest";
import { buildModel } from "../packages/engine/src/architectures/index.ts";
import { CPU_TOLERANCE, expectTextAsInTransformers, logprobErrors, readReference } from "./support/reference.ts";

const cpu = { load: (program, options) => loadRunner(program, { ...options, device: "cpu" }) };

describe.each([
  ["HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2-135m"],
  ["openai-community/gpt2", "gpt2-124m"],
])("%s", (id, name) => {
  const reference = readReference(name);
  let folder: ModelFolder;
  beforeAll(async () => {
    folder = await resolveModel(id, { weights: true });
  });

  it("gives the log-probabilities of float32 transformers over 300 positions", async () => {
    const { program, vocabularySize } = await buildModel(folder);
    expect(vocabularySize).toBe(reference.vocabularySize);
    expect((await logprobErrors(cpu, program, reference)).max).toBeLessThan(CPU_TOLERANCE);
  });

  it("encodes and decodes as transformers does", () => expectTextAsInTransformers(folder, reference));
});
