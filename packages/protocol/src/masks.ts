/** A mask has a bit for each token: bit `token % 32` of word `token / 32` is set where the token may be sampled. */
export function maskWords(vocabularySize: number): number {
  return Math.ceil(vocabularySize / 32);
}
