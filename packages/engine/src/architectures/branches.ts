import type { Program } from "@slipstream/kernels";

/** The indexes of each run of operations that ends by adding to the residual stream: an attention, or a feed-forward. */
export function branchesOf({ operations }: Program): number[][] {
  const branches: number[][] = [];
  let run: number[] = [];
  for (const [index, operation] of operations.entries()) {
    if (operation.kind !== "embed") run.push(index);
    if (operation.kind === "linear" ? operation.accumulate : operation.kind === "experts") {
      branches.push(run);
      run = [];
    }
  }
  return branches;
}
