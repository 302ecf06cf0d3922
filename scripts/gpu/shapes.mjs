// Writes model folders with no weights, at the shapes that the benchmarks use, for `--random-weights`.
//
//   node scripts/gpu/shapes.mjs [FOLDER]      build/shapes by default
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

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
function byteTokens() {
  let next = 256;
  return Array.from({ length: 256 }, (_, byte) => {
    const printable = (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
    return String.fromCodePoint(printable ? byte : next++);
  });
}

/** The bytes, then runs of lower-case letters, with and without a space in front, shortest first. */
function generateTokenizer() {
  const tokens = byteTokens();
  const letters = [..."abcdefghijklmnopqrstuvwxyz"];
  const stems = [tokens[32], ...letters];
  const merges = [];
  for (let index = 0; tokens.length < FIRST_SPECIAL; index++) {
    const pair = [stems[Math.floor(index / letters.length)], letters[index % letters.length]];
    merges.push(pair.join(" "));
    tokens.push(pair.join(""));
    stems.push(pair.join(""));
  }
  const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: true, use_regex: true };
  const flags = { single_word: false, lstrip: false, rstrip: false, normalized: false, special: true };
  return {
    version: "1.0",
    added_tokens: SPECIAL_TOKENS.map((content, index) => ({ id: FIRST_SPECIAL + index, content, ...flags })),
    pre_tokenizer: byteLevel,
    decoder: byteLevel,
    model: { type: "BPE", vocab: Object.fromEntries(tokens.map((token, id) => [token, id])), merges },
  };
}

const textFiles = {
  "tokenizer.json": generateTokenizer(),
  "tokenizer_config.json": {
    bos_token: SPECIAL_TOKENS[0],
    eos_token: SPECIAL_TOKENS[1],
    chat_template:
      "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content }}{{ eos_token }}{% endfor %}" +
      "{% if add_generation_prompt %}assistant:{% endif %}",
  },
};
for (const [name, shape] of Object.entries(SHAPES)) {
  const folder = join(process.argv[2] ?? "build/shapes", name);
  mkdirSync(folder, { recursive: true });
  for (const [file, content] of Object.entries({ "config.json": { ...COMMON, ...shape }, ...textFiles })) {
    writeFileSync(join(folder, file), JSON.stringify(content));
  }
  console.log(folder);
}
