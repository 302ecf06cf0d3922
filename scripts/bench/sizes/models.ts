/** Model folders that cost next to nothing to run, so that all around the model shows. */
import { randomFillSync } from "node:crypto";
import { safetensors } from "@slipstream/model/testing";
import type { Files } from "../../shared/folders.ts";
import { CHAT_MODEL, FIRST_STEMS, generatedBpe, textFilesOf } from "../../shared/models.ts";

const CHAT_VOCABULARY = 49_152;

/** Under a sliding window, the model's own work grows as the tokens do and no faster. It has no end token. */
const TINY = {
  model_type: "mistral",
  num_hidden_layers: 1,
  hidden_size: 64,
  intermediate_size: 64,
  num_attention_heads: 1,
  num_key_value_heads: 1,
  sliding_window: 128,
  max_position_embeddings: 131_072,
  tie_word_embeddings: true,
  eos_token_id: null,
};

/** For `--random-weights`, with a real tokenizer and chat template. */
export async function tinyChatModel(): Promise<Files> {
  const files = await textFilesOf(CHAT_MODEL);
  const { chat_template } = JSON.parse(files["tokenizer_config.json"] ?? "");
  return {
    "config.json": JSON.stringify({ ...TINY, vocab_size: CHAT_VOCABULARY }),
    "tokenizer.json": files["tokenizer.json"] ?? "",
    "chat_template.jinja": chat_template,
  };
}

/** For `--random-weights`. */
export function tinyModelOf(vocabularySize: number): Files {
  return {
    "config.json": JSON.stringify({ ...TINY, vocab_size: vocabularySize }),
    "tokenizer.json": tokenizerOf(vocabularySize),
    "chat_template.jinja": "{% for message in messages %}{{ message.content }}{% endfor %}",
  };
}

function tokenizerOf(size: number): string {
  const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false };
  return JSON.stringify({ pre_tokenizer: byteLevel, decoder: byteLevel, model: generatedBpe(FIRST_STEMS, size) });
}

/** A Llama with a shard of 100 MB for each layer. */
export function checkpointOf(megabytes: number): Files {
  const [hidden, keys, feedForward, vocabulary, layers] = [2048, 512, 6400, 256, megabytes / 100];
  const values = randomBfloat16(feedForward * hidden);
  const tensor = (rows: number, ...columns: number[]) => ({
    dtype: "BF16",
    shape: [rows, ...columns],
    bytes: values.subarray(0, 2 * rows * (columns[0] ?? 1)),
  });
  const layerOf = (index: number) => ({
    [`model.layers.${index}.input_layernorm.weight`]: tensor(hidden),
    [`model.layers.${index}.self_attn.q_proj.weight`]: tensor(hidden, hidden),
    [`model.layers.${index}.self_attn.k_proj.weight`]: tensor(keys, hidden),
    [`model.layers.${index}.self_attn.v_proj.weight`]: tensor(keys, hidden),
    [`model.layers.${index}.self_attn.o_proj.weight`]: tensor(hidden, hidden),
    [`model.layers.${index}.post_attention_layernorm.weight`]: tensor(hidden),
    [`model.layers.${index}.mlp.gate_proj.weight`]: tensor(feedForward, hidden),
    [`model.layers.${index}.mlp.up_proj.weight`]: tensor(feedForward, hidden),
    [`model.layers.${index}.mlp.down_proj.weight`]: tensor(hidden, feedForward),
  });
  const ends = { "model.embed_tokens.weight": tensor(vocabulary, hidden), "model.norm.weight": tensor(hidden) };
  const shards = [ends, ...Array.from({ length: layers }, (_, index) => layerOf(index))];
  const nameOf = (index: number) => `model-${index}.safetensors`;
  const places = shards.flatMap((shard, index) => Object.keys(shard).map((name) => [name, nameOf(index)]));
  const config = {
    model_type: "llama",
    num_hidden_layers: layers,
    hidden_size: hidden,
    intermediate_size: feedForward,
    num_attention_heads: 32,
    num_key_value_heads: 8,
    vocab_size: vocabulary,
    tie_word_embeddings: true,
  };
  return {
    "config.json": JSON.stringify(config),
    "tokenizer.json": tokenizerOf(vocabulary),
    "model.safetensors.index.json": JSON.stringify({ weight_map: Object.fromEntries(places) }),
    ...Object.fromEntries(shards.map((shard, index) => [nameOf(index), safetensors(shard)])),
  };
}

/** Of either sign, and between 1/128 and 1/32. */
function randomBfloat16(count: number): Buffer {
  return Buffer.from(randomFillSync(new Uint16Array(count)).map((bits) => (bits & 0x80ff) | 0x3c00).buffer);
}
