import { BLOCK_TOKENS, BlockHashChain, type TokenRequest } from "@slipstream/protocol";
import { blockKey } from "./layout.ts";

/** A longer sequence is looked up at every 2nd, 4th or 8th block and so on, which errs by under 2% of its length. */
const MAX_PROBES = 128;

/** The blocks of a request that stand for it in a look-up. */
export interface Prefix {
  /** Shortest first. Key i stands for the first (i + 1) × `strideTokens` tokens. */
  readonly keys: readonly string[];
  readonly strideTokens: number;
}

export const NO_PREFIX: Prefix = { keys: [], strideTokens: BLOCK_TOKENS };

/** Only what a worker could take from its cache: never the last token, and nothing of a prompt that is to be scored. */
export function prefixOf({ model, cacheSalt, prompt, generated, scorePrompt }: TokenRequest): Prefix {
  const blocks = Math.floor((prompt.length + generated.length - 1) / BLOCK_TOKENS);
  if (scorePrompt || blocks <= 0) return NO_PREFIX;
  const tokens = new Int32Array(prompt.length + generated.length);
  tokens.set(prompt);
  tokens.set(generated, prompt.length);
  const stride = 2 ** Math.max(0, Math.ceil(Math.log2(blocks / MAX_PROBES)));
  const hashes = new BlockHashChain(model, cacheSalt).extend(tokens, blocks);
  const keys = hashes.filter((_, block) => (block + 1) % stride === 0).map(blockKey);
  return { keys, strideTokens: stride * BLOCK_TOKENS };
}
