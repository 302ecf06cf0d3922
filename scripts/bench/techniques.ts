/**
 * Times attention's techniques by switching them off in a config, with random weights at SmolLM2-135M's shape. Run it
 * after `npm run setup`, with `npx tsx scripts/bench/techniques.ts`.
 */
import { profileModel } from "@slipstream/engine";
import { resolveModel } from "@slipstream/model";
import { scratchFolder, writeFolder } from "../shared/folders.ts";

const CONTEXT_TOKENS = 4096;
const SHAPE = {
  ...{ model_type: "mistral", dtype: "bfloat16", vocab_size: 49_152, tie_word_embeddings: true },
  ...{ num_hidden_layers: 30, hidden_size: 576, intermediate_size: 1536, num_attention_heads: 9 },
};
const VARIANTS = {
  "9 KV heads": { num_key_value_heads: 9, sliding_window: null },
  "3 KV heads": { num_key_value_heads: 3, sliding_window: null },
  "3 KV heads, a window of 512": { num_key_value_heads: 3, sliding_window: 512 },
};

const path = scratchFolder();
const rows: Record<string, object> = {};
for (const [name, variant] of Object.entries(VARIANTS)) {
  writeFolder(path, { "config.json": JSON.stringify({ ...SHAPE, ...variant }) });
  const { decodes, prefill } = await profileModel({
    ...{ folder: await resolveModel(path, { weights: false }), device: "cpu", randomWeights: true },
    ...{ batchSizes: [1, 8], contextTokens: CONTEXT_TOKENS, prefillTokens: CONTEXT_TOKENS },
  });
  const steps = decodes.map(({ batch, ms }) => [`a step of ${batch}, ms`, Number(ms.toFixed(1))]);
  rows[name] = { ...Object.fromEntries(steps), "the prompt, ms": Math.round(prefill.ms) };
}
console.table(rows);
