import type { Tensor } from "@slipstream/kernels";
import { z } from "zod";
import { type Config, configError, count, only, parseConfig } from "./config.ts";

const positive = z.number().positive();
const shared = { rope_theta: positive.default(10_000), partial_rotary_factor: only(1) };
const parameters = z.discriminatedUnion(
  "rope_type",
  [
    z.object({ ...shared, rope_type: z.literal("default") }),
    z.object({
      ...shared,
      rope_type: z.literal("llama3"),
      factor: positive,
      low_freq_factor: positive,
      high_freq_factor: positive,
      original_max_position_embeddings: count,
    }),
  ],
  "only the types default and llama3 are supported",
);
type Parameters = z.infer<typeof parameters>;

const group = z.looseObject({}).nullish();
const spellings = z.object({
  rope_theta: positive.optional(),
  partial_rotary_factor: only(1),
  rope_interleaved: only(false),
  rope_scaling: group,
  rope_parameters: group,
});

/** The rotary frequencies, rounded at the steps where transformers rounds them, so that far positions agree too. */
export function ropeFrequencies(config: Config, headSize: number): Tensor {
  if (headSize % 2 !== 0) throw configError("head_dim", `${headSize} is odd, and rotation turns pairs`);
  const rope = readParameters(config);
  const { fround } = Math;
  const values = Float32Array.from({ length: headSize / 2 }, (_, i) => {
    const frequency = fround(1 / fround(fround(rope.rope_theta) ** fround((2 * i) / headSize)));
    return rope.rope_type === "llama3" ? scaleForLlama3(frequency, rope) : frequency;
  });
  return { type: "f32", rows: 1, columns: values.length, source: { kind: "values", values } };
}

/** Slows the waves that are long beside the original context, keeps the short ones, and blends those between. */
function scaleForLlama3(frequency: number, rope: Parameters & { rope_type: "llama3" }): number {
  const turns = (rope.original_max_position_embeddings * frequency) / (2 * Math.PI);
  if (turns >= rope.high_freq_factor) return frequency;
  const kept = Math.max(0, (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor));
  return frequency * (kept + (1 - kept) / rope.factor);
}

/** Gathers the settings from every place that they may be spelled. Two places that disagree are an error. */
function readParameters(config: Config): Parameters {
  const { rope_theta, rope_scaling, rope_parameters } = parseConfig(spellings, config);
  const key = rope_scaling ? "rope_scaling" : "rope_parameters";
  const merged: Record<string, unknown> = {};
  for (const [spelled, value] of [{ rope_theta }, rope_parameters, rope_scaling].flatMap((g) =>
    Object.entries(g ?? {}),
  )) {
    const name = spelled === "type" ? "rope_type" : spelled;
    if (value === undefined || value === null) continue;
    if (value instanceof Object) throw configError(`${key}.${name}`, "lists and nested settings are not supported");
    merged[name] ??= value;
    if (merged[name] !== value) throw configError(name, `given twice, as ${merged[name]} and as ${value}`);
  }
  // Scaling settings with no type must not pass for plain RoPE.
  if (!("factor" in merged)) merged.rope_type ??= "default";
  return parseConfig(z.object({ [key]: parameters }), { [key]: merged })[key] as Parameters;
}
