/** Tokens in one block of the KV cache. The addon is compiled with the same number. */
export const BLOCK_TOKENS = 32;
