import type { Experts, Program } from "@slipstream/kernels";
import { sum } from "../statistics.ts";

/** The share of a layer's experts that one token chooses, or 0 for a model that has none. */
export function chosenShare({ operations }: Pick<Program, "operations">): number {
  const mixture = operations.find((operation) => operation.kind === "experts");
  return mixture ? mixture.expertsPerToken / mixture.experts.length : 0;
}

/** The share of the experts that a step reads, if its tokens choose independently and evenly. */
export function reachedShare(chosen: number, tokens: number): number {
  return 1 - (1 - chosen) ** tokens;
}

/** What a step of so many tokens reads of the operation's weights. */
export function expertBytesRead(operation: Experts, matrixBytes: readonly number[], tokens: number): number {
  const bytesOf = (matrix: number): number => matrixBytes[matrix] as number;
  const all = sum(operation.experts.flatMap(({ up, down }) => [up, down]).map(bytesOf));
  return bytesOf(operation.router) + all * reachedShare(chosenShare({ operations: [operation] }), tokens);
}
