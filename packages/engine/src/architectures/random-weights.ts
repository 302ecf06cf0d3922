import type { StoredType, Tensor } from "@slipstream/kernels";
import type { Config } from "./config.ts";
import { OUTPUT_LAYER, type Role, type Weights } from "./weights.ts";

const STORED_TYPES = new Map<unknown, StoredType>([
  ["float16", "f16"],
  ["float32", "f32"],
]);

/**
 * Weights for measuring speed, made by the runner. A matrix has the deviation 1 / √inputs, so it keeps the scale of a
 * normed row at any width: the residual then grows as √layers, and the logits have a deviation near 1.
 */
export class RandomWeights implements Weights {
  readonly #type: StoredType;
  #nextSeed = 0;

  constructor(config: Config) {
    this.#type = STORED_TYPES.get(config.dtype ?? config.torch_dtype) ?? "bf16";
  }

  tensor(_name: string, role: Role, rows: number, columns: number): Tensor {
    const deviation = role === "norm" || role === "bias" ? 0.05 : columns ** -0.5;
    const source = { kind: "random", seed: this.#nextSeed++, mean: role === "norm" ? 1 : 0, deviation } as const;
    return { type: this.#type, rows, columns, source };
  }

  stack(): undefined {}

  embeddings(name: string, rows: number, columns: number, tied: boolean): { input: Tensor; output: Tensor } {
    const input = this.tensor(name, "embedding", rows, columns);
    return { input, output: tied ? input : this.tensor(OUTPUT_LAYER, "embedding", rows, columns) };
  }

  checkAllUsed(): void {}
}
