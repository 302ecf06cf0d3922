import type { StoredType, Tensor } from "@slipstream/kernels";
import { modelError, type StoredTensor } from "@slipstream/model";
import { configError } from "./config.ts";
import { OUTPUT_LAYER, type Role, type Weights } from "./weights.ts";
import { digestTensor } from "./weights-id.ts";

const STORED_TYPES: Readonly<Record<string, StoredType>> = { BF16: "bf16", F16: "f16", F32: "f32" };
const MODEL_PREFIX = /^((language_)?model\.|transformer\.)+/;
/** A multimodal checkpoint is served as its text model. */
const VISION = /^(vision_tower|multi_modal_projector)\./;
/** Old checkpoints saved these constants, which transformers now computes and never loads. */
const DERIVED = /\.(rotary_emb\.inv_freq|attn\.bias|attn\.masked_bias)$/;

/** A checkpoint's tensors, each checked against the shape that the config implies. */
export class StoredWeights implements Weights {
  readonly #unused = new Map<string, StoredTensor>();
  /** The dtype of each module's first matrix: the matrices of one module are fused, so they must agree. */
  readonly #moduleDtypes = new Map<string, string>();

  constructor(tensors: ReadonlyMap<string, StoredTensor>) {
    for (const [fullName, tensor] of tensors) {
      const name = fullName.replace(MODEL_PREFIX, "");
      if (this.#unused.has(name)) throw modelError(`the checkpoint has ${name} both with and without a prefix`);
      if (!DERIVED.test(`.${name}`) && !VISION.test(name)) this.#unused.set(name, tensor);
    }
  }

  tensor(name: string, role: Role, rows: number, columns: number): Tensor {
    const transposed = role === "transposed matrix";
    const shape = role === "norm" || role === "bias" ? [columns] : transposed ? [columns, rows] : [rows, columns];
    const tensor = { ...this.#take(name, shape, transposed), rows, columns };
    if (role === "matrix") this.#checkModuleType(name, tensor.type);
    return tensor;
  }

  stack(name: string, count: number, rows: number, columns: number): Tensor | undefined {
    if (!this.#unused.has(name)) return undefined;
    return { ...this.#take(name, [count, rows, columns], false), rows: count * rows, columns };
  }

  embeddings(name: string, rows: number, columns: number, tied: boolean): { input: Tensor; output: Tensor } {
    const take = (which: string): Tensor => this.tensor(which, "embedding", rows, columns);
    if (!tied) {
      if (!this.#unused.has(OUTPUT_LAYER))
        throw configError("tie_word_embeddings", `false, but there is no ${OUTPUT_LAYER}`);
      return { input: take(name), output: take(OUTPUT_LAYER) };
    }
    // A tied checkpoint may keep either name, or both.
    const [shared = take(name), copy] = [name, OUTPUT_LAYER].filter((which) => this.#unused.has(which)).map(take);
    if (copy && digestTensor(copy) !== digestTensor(shared)) {
      throw configError(
        "tie_word_embeddings",
        `true, but ${OUTPUT_LAYER} differs from ${name}; set it to false to use both`,
      );
    }
    return { input: shared, output: shared };
  }

  checkAllUsed(): void {
    const [name] = this.#unused.keys();
    if (name)
      throw modelError(`the checkpoint has the tensor ${name}, which the model in config.json has no place for`);
  }

  #take(name: string, shape: readonly number[], transposed: boolean): Pick<Tensor, "type" | "source"> {
    const stored = this.#unused.get(name);
    if (!stored) throw modelError(`the checkpoint has no tensor ${name}, which config.json calls for`);
    this.#unused.delete(name);
    const type = STORED_TYPES[stored.dtype];
    if (!type) {
      throw modelError(
        `${name} is ${stored.dtype}; use a BF16, F16 or F32 checkpoint, with --quantize to shrink it at load`,
      );
    }
    if (shape.join() !== stored.shape.join()) {
      throw modelError(
        `${name} has the shape [${stored.shape.join(", ")}], but config.json implies [${shape.join(", ")}]`,
      );
    }
    return { type, source: { kind: "file", path: stored.path, offsetBytes: stored.offsetBytes, transposed } };
  }

  #checkModuleType(name: string, type: StoredType): void {
    const dtype = type.toUpperCase();
    const module = name.split(".").slice(0, -2).join(".");
    const expected = this.#moduleDtypes.get(module) ?? dtype;
    if (dtype !== expected) throw modelError(`${name} is ${dtype}, but other matrices of ${module} are ${expected}`);
    this.#moduleDtypes.set(module, dtype);
  }
}
