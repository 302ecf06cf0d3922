// Writes model folders with no weights, at the shapes that the benchmarks use, for `--random-weights`.
//
//   npx tsx scripts/gpu/shapes.ts [FOLDER]      build/shapes by default
import { join } from "node:path";
import { writeFolder } from "../shared/folders.ts";
import { generatedBpe } from "../shared/models.ts";

const VOCABULARY_SIZE = 128_256;
const SPECIAL_TOKENS = ["<|begin_of_text|>", "<|eot_id|>"];
const FIRST_SPECIAL = VOCABULARY_SIZE - SPECIAL_TOKENS.length;
const ROPE_SCALING = {
  rope_type: "llama3",
  low_freq_factor: 1,
  high_freq_factor: 4,
  original_max_position_embeddings: 8192,
};
const COMMON = {
  architectures: ["LlamaForCausalLM"],
  model_type: "llama",
  torch_dtype: "bfloat16",
  hidden_act: "silu",
  num_attention_heads: 32,
  num_key_value_heads: 8,
  max_position_embeddings: 131_072,
  rms_norm_eps: 1e-5,
  rope_theta: 500_000,
  vocab_size: VOCABULARY_SIZE,
  bos_token_id: FIRST_SPECIAL,
  eos_token_id: FIRST_SPECIAL + 1,
};
const SHAPES = {
  "llama-3.2-1b": {
    num_hidden_layers: 16,
    hidden_size: 2048,
    intermediate_size: 8192,
    head_dim: 64,
    tie_word_embeddings: true,
    rope_scaling: { ...ROPE_SCALING, factor: 32 },
  },
  "llama-3.1-8b": {
    num_hidden_layers: 32,
    hidden_size: 4096,
    intermediate_size: 14_336,
    head_dim: 128,
    tie_word_embeddings: false,
    rope_scaling: { ...ROPE_SCALING, factor: 8 },
  },
  "attention-only": { num_hidden_layers: 8, hidden_size: 256, intermediate_size: 256, head_dim: 128 },
};

/** Byte-level BPE spells a printable byte as itself, and the others as the code points from 256 on. */
function byteTokens(): string[] {
  let next = 256;
  return Array.from({ length: 256 }, (_, byte) => {
    const printable = (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
    return String.fromCodePoint(printable ? byte : next++);
  });
}

function generateTokenizer(): object {
  const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: true, use_regex: true };
  const flags = { single_word: false, lstrip: false, rstrip: false, normalized: false, special: true };
  return {
    version: "1.0",
    added_tokens: SPECIAL_TOKENS.map((content, index) => ({ id: FIRST_SPECIAL + index, content, ...flags })),
    pre_tokenizer: byteLevel,
    decoder: byteLevel,
    model: generatedBpe(byteTokens(), FIRST_SPECIAL),
  };
}

const textFiles = {
  "tokenizer.json": JSON.stringify(generateTokenizer()),
  "tokenizer_config.json": JSON.stringify({
    bos_token: SPECIAL_TOKENS[0],
    eos_token: SPECIAL_TOKENS[1],
    chat_template:
      "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content }}{{ eos_token }}{% endfor %}" +
      "{% if add_generation_prompt %}assistant:{% endif %}",
  }),
};
for (const [name, shape] of Object.entries(SHAPES)) {
  const config = JSON.stringify({ ...COMMON, ...shape });
  console.log(writeFolder(join(process.argv[2] ?? "build/shapes", name), { ...textFiles, "config.json": config }));
}
