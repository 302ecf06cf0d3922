import { z } from "zod";
import {
  type Architecture,
  activation,
  type Config,
  configError,
  count,
  divide,
  layerCount,
  only,
  parseConfig,
} from "./config.ts";
import type { ProgramBuilder } from "./program-builder.ts";
import { ropeFrequencies } from "./rope.ts";
import { norm, projection, type Weights } from "./weights.ts";

// Each schema's defaults are those of the family's config class in transformers.
const llamaConfig = z.object({
  vocab_size: count.default(32_000),
  hidden_size: count.default(4096),
  intermediate_size: count.default(11_008),
  num_hidden_layers: layerCount.default(32),
  num_attention_heads: count.default(32),
  num_key_value_heads: count.nullish(),
  head_dim: count.nullish(),
  hidden_act: activation.prefault("silu"),
  max_position_embeddings: count.default(2048),
  rms_norm_eps: z.number().positive().default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  is_causal: only(true),
});

const windowKeys = {
  sliding_window: count.nullable().default(4096),
  layer_types: z.array(z.enum(["full_attention", "sliding_attention"])).nullish(),
};

const mistralConfig = llamaConfig.extend({
  ...windowKeys,
  intermediate_size: count.default(14_336),
  num_key_value_heads: count.nullable().default(8),
  max_position_embeddings: count.default(131_072),
});

const qwen2Config = llamaConfig.extend({
  ...windowKeys,
  vocab_size: count.default(151_936),
  intermediate_size: count.default(22_016),
  num_key_value_heads: count.nullable().default(32),
  max_position_embeddings: count.default(32_768),
  sliding_window: z.int32().nonnegative().nullable().default(4096),
  use_sliding_window: z.boolean().default(false),
  max_window_layers: z.int().nonnegative().default(28),
  dual_chunk_attention_config: z.null("dual chunk attention is not supported").optional(),
});

const qwen3Config = qwen2Config.extend({ head_dim: count.default(128) });

export const llama: Architecture = (config, p, weights) => {
  const c = parseConfig(llamaConfig, config);
  return decoder(config, c, p, weights, {
    qkvBias: c.attention_bias,
    outputBias: c.attention_bias,
    mlpBias: c.mlp_bias,
  });
};

export const mistral: Architecture = (config, p, weights) => {
  const c = parseConfig(mistralConfig, config);
  return decoder(config, c, p, weights, { windows: layerWindows(c, c.sliding_window, 0) });
};

export const qwen2: Architecture = (config, p, weights) => {
  const c = parseConfig(qwen2Config, config);
  return decoder(config, c, p, weights, { qkvBias: true, windows: qwenWindows(c) });
};

export const qwen3: Architecture = (config, p, weights) => {
  const c = parseConfig(qwen3Config, config);
  const biases = { qkvBias: c.attention_bias, outputBias: c.attention_bias };
  return decoder(config, c, p, weights, { ...biases, headNorms: true, windows: qwenWindows(c) });
};

type Shape = z.infer<typeof llamaConfig>;

/** How a family departs from the first Llama. */
interface Variant {
  readonly qkvBias?: boolean;
  readonly outputBias?: boolean;
  readonly mlpBias?: boolean;
  /** Each query and key head is normed before it is rotated. */
  readonly headNorms?: boolean;
  /** One a layer. */
  readonly windows?: readonly number[];
}

function decoder(
  config: Config,
  c: Shape,
  p: ProgramBuilder,
  weights: Weights,
  variant: Variant,
): ReturnType<Architecture> {
  const { embeddings, layers, finalNorm } = readWeights(c, weights, variant);
  const rope = ropeFrequencies(config, headShape(c).headSize);

  const x = p.embed(embeddings.input);
  for (const layer of layers) {
    const qkv = p.linear(p.norm(x, layer.inputNorm), [layer.q, layer.k, layer.v]);
    p.linear(p.attend(qkv, { ...layer.attention, rope }), layer.o, { addTo: x });
    const hidden = p.gatedLinear(p.norm(x, layer.mlpNorm), layer.gate, layer.up, c.hidden_act);
    p.linear(hidden, layer.down, { addTo: x });
  }
  p.sample(x, finalNorm, embeddings.output);
  return { contextTokens: c.max_position_embeddings };
}

function headShape(c: Shape): { heads: number; kvHeads: number; headSize: number } {
  const heads = c.num_attention_heads;
  const kvHeads = c.num_key_value_heads ?? heads;
  divide(heads, kvHeads, "num_key_value_heads");
  return { heads, kvHeads, headSize: c.head_dim ?? divide(c.hidden_size, heads, "num_attention_heads") };
}

function readWeights(c: Shape, weights: Weights, variant: Variant) {
  const { hidden_size: width, intermediate_size: hiddenWidth } = c;
  const { heads, kvHeads, headSize } = headShape(c);
  const rmsNorm = (name: string, size: number) => norm(weights, name, "rms", size, c.rms_norm_eps);
  const embeddings = weights.embeddings("embed_tokens.weight", c.vocab_size, width, c.tie_word_embeddings);
  const layers = Array.from({ length: c.num_hidden_layers }, (_, i) => {
    const linear = (name: string, outputs: number, inputs: number, bias = false) =>
      projection(weights, `layers.${i}.${name}`, outputs, inputs, { bias });
    const headNorm = (name: string) =>
      variant.headNorms ? rmsNorm(`layers.${i}.self_attn.${name}`, headSize) : undefined;
    const windowTokens = variant.windows?.[i];
    return {
      inputNorm: rmsNorm(`layers.${i}.input_layernorm`, width),
      q: linear("self_attn.q_proj", heads * headSize, width, variant.qkvBias),
      k: linear("self_attn.k_proj", kvHeads * headSize, width, variant.qkvBias),
      v: linear("self_attn.v_proj", kvHeads * headSize, width, variant.qkvBias),
      attention: { heads, kvHeads, headSize, windowTokens, queryNorm: headNorm("q_norm"), keyNorm: headNorm("k_norm") },
      o: linear("self_attn.o_proj", width, heads * headSize, variant.outputBias),
      mlpNorm: rmsNorm(`layers.${i}.post_attention_layernorm`, width),
      gate: linear("mlp.gate_proj", hiddenWidth, width, variant.mlpBias),
      up: linear("mlp.up_proj", hiddenWidth, width, variant.mlpBias),
      down: linear("mlp.down_proj", width, hiddenWidth, variant.mlpBias),
    };
  });
  return { embeddings, layers, finalNorm: rmsNorm("norm", width) };
}

function qwenWindows(c: z.infer<typeof qwen2Config>): number[] {
  return layerWindows(c, c.use_sliding_window ? c.sliding_window : null, c.max_window_layers);
}

/** `layer_types` says which layers slide. Without it, those from `firstSliding` on do, if there is a window. */
function layerWindows(c: z.infer<typeof mistralConfig>, windowTokens: number | null, firstSliding: number): number[] {
  const { layer_types: types, num_hidden_layers: layers } = c;
  if (types && types.length !== layers)
    throw configError("layer_types", `has ${types.length} entries for ${layers} layers`);
  return Array.from({ length: layers }, (_, i) => {
    const slides = types ? types[i] === "sliding_attention" : windowTokens !== null && i >= firstSliding;
    if (!slides) return Infinity;
    if (!windowTokens) throw configError("sliding_window", `absent or switched off, but layer ${i} slides`);
    // A window that spans the context is full attention, and can share its pool.
    return windowTokens < c.max_position_embeddings ? windowTokens : Infinity;
  });
}
