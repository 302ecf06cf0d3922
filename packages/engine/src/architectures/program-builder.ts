import type {
  Activation,
  Experts,
  Linear,
  Matrix,
  Norm,
  Operation,
  Program,
  Tensor,
  Vector,
} from "@slipstream/kernels";
import type { Rope } from "./rope.ts";
import type { GatedFeedForward, NormWeights, Projection } from "./weights.ts";

/** A buffer's rows, as the next operation is to read them. */
export interface Rows {
  readonly buffer: number;
  readonly norm?: NormWeights;
  /** They come from a ReLU. */
  readonly sparse?: boolean;
}

export interface Attention {
  readonly heads: number;
  readonly kvHeads: number;
  readonly headSize: number;
  /** Infinite by default. */
  readonly windowTokens?: number | undefined;
  /** 1 / √headSize by default. */
  readonly scale?: number;
  readonly rope?: Rope;
  readonly queryNorm?: NormWeights | undefined;
  readonly keyNorm?: NormWeights | undefined;
}

export interface Mixture extends Pick<Experts, "expertsPerToken" | "normalizeWeights"> {
  readonly router: Tensor;
  /** They have no biases. */
  readonly experts: readonly GatedFeedForward[];
}

/**
 * Collects a forward pass into a program. A tensor used twice gets one id. Each kind of result has one buffer, so a
 * result lasts until the same call in the next layer.
 */
export class ProgramBuilder {
  readonly #tokenizerSize: number;
  readonly #operations: Operation[] = [];
  readonly #matrices = new Table<Tensor, Matrix>();
  readonly #vectors = new Table<Tensor, Vector>();
  readonly #buffers = new Table<string, number>();
  readonly #pools = new Table<number, number>();

  constructor(tokenizerSize = Infinity) {
    this.#tokenizerSize = tokenizerSize;
  }

  embed(tokens: Tensor, { positions, scale }: { positions?: Tensor; scale?: number } = {}): Rows {
    const output = this.#buffer("residual", tokens.columns);
    this.#operations.push({
      kind: "embed",
      tokens: this.#matrix([tokens]),
      ...(positions && { positions: this.#matrix([positions]) }),
      ...(scale && { scale }),
      output,
    });
    return { buffer: output };
  }

  /** Adds no operation: the norm is fused into the one that reads the result. */
  norm(x: Rows, norm: NormWeights): Rows {
    return { buffer: x.buffer, norm };
  }

  /** Several projections give their outputs side by side. */
  linear(
    x: Rows,
    projections: Projection | Parts<Projection>,
    options: { activation?: Activation; addTo?: Rows; outputNorm?: NormWeights } = {},
  ): Rows {
    const parts: Parts<Projection> = "weight" in projections ? [projections] : projections;
    const { activation = "none", addTo, outputNorm } = options;
    const width = parts.reduce((sum, part) => sum + part.weight.rows, 0);
    const output = addTo?.buffer ?? this.#buffer(activation === "none" ? "projected" : "activated", width);
    const normed = outputNorm && { outputNorm: this.#norm(outputNorm) };
    return this.#linear(x, parts, { activation, gated: false, accumulate: addTo !== undefined, ...normed, output });
  }

  /** activation(gate · x) × (up · x) */
  gatedLinear(x: Rows, gate: Projection, up: Projection, activation: Activation): Rows {
    const output = this.#buffer("activated", gate.weight.rows);
    return this.#linear(x, [gate, up], { activation, gated: true, accumulate: false, output });
  }

  /** Adds to each row what its chosen experts make of its norm. */
  addExperts(x: Rows, norm: NormWeights, { router, experts, ...routing }: Mixture, activation: Activation): void {
    this.#operations.push({
      kind: "experts",
      input: x.buffer,
      norm: this.#norm(norm),
      router: this.#matrix([router]),
      experts: experts.map(({ gate, up, down }) => ({
        up: this.#matrix([gate.weight, up.weight]),
        down: this.#matrix([down.weight]),
      })),
      ...routing,
      activation,
      output: x.buffer,
    });
  }

  attend(qkv: Rows, attention: Attention): Rows {
    const { heads, kvHeads, headSize, windowTokens = Infinity, rope, queryNorm, keyNorm } = attention;
    const output = this.#buffer("attended", heads * headSize);
    this.#operations.push({
      kind: "attend",
      input: qkv.buffer,
      heads,
      kvHeads,
      headSize,
      ...(queryNorm && { queryNorm: this.#norm(queryNorm) }),
      ...(keyNorm && { keyNorm: this.#norm(keyNorm) }),
      ...(rope && { rotaryFrequencies: this.#vector([rope.frequencies]) }),
      scale: (attention.scale ?? 1 / Math.sqrt(headSize)) * (rope?.scoreFactor ?? 1),
      pool: this.#pools.idOf(windowTokens, windowTokens),
      output,
    });
    return { buffer: output };
  }

  sample(x: Rows, norm: NormWeights, outputLayer: Tensor): void {
    this.#operations.push({
      kind: "sample",
      input: x.buffer,
      norm: this.#norm(norm),
      matrix: this.#matrix([outputLayer]),
      vocabularySize: Math.min(outputLayer.rows, this.#tokenizerSize),
    });
  }

  finish(): { program: Program; vocabularySize: number } {
    const last = this.#operations.at(-1);
    if (last?.kind !== "sample") throw new Error("a program ends with a sample operation");
    const program = {
      matrices: this.#matrices.values,
      vectors: this.#vectors.values,
      bufferWidths: this.#buffers.values,
      poolWindowTokens: this.#pools.values,
      operations: this.#operations,
    };
    return { program, vocabularySize: last.vocabularySize };
  }

  #linear(x: Rows, [first, ...rest]: Parts<Projection>, epilogue: Epilogue): Rows {
    this.#operations.push({
      kind: "linear",
      input: x.buffer,
      ...(x.norm && { norm: this.#norm(x.norm) }),
      matrix: this.#matrix([first.weight, ...rest.map((part) => part.weight)]),
      ...(first.bias && { bias: this.#vector([first.bias, ...rest.flatMap((part) => part.bias ?? [])]) }),
      ...(x.sparse && epilogue.accumulate && !epilogue.outputNorm && { sparse: true }),
      ...epilogue,
    });
    return { buffer: epilogue.output, sparse: epilogue.activation === "relu" };
  }

  #norm({ kind, weight, weightOffset, bias, epsilon }: NormWeights): Norm {
    return { kind, weight: this.#vector([weight], weightOffset), ...(bias && { bias: this.#vector([bias]) }), epsilon };
  }

  #matrix(parts: Parts<Tensor>): number {
    return this.#matrices.idOf(parts[0], { parts });
  }

  #vector(parts: Parts<Tensor>, offset?: number): number {
    return this.#vectors.idOf(parts[0], { parts, ...(offset && { offset }) });
  }

  #buffer(use: string, width: number): number {
    return this.#buffers.idOf(`${use} ${width}`, width);
  }
}

type Parts<T> = readonly [T, ...T[]];
type Epilogue = Pick<Linear, "activation" | "gated" | "accumulate" | "outputNorm" | "output">;

/** A list that holds one value for each key. */
class Table<Key, Value> {
  readonly values: Value[] = [];
  readonly #ids = new Map<Key, number>();

  idOf(key: Key, value: Value): number {
    const id = this.#ids.get(key) ?? this.values.push(value) - 1;
    this.#ids.set(key, id);
    return id;
  }
}
