/** A forward pass as data: weights, buffers, KV pools and the operations over them. Ids are indexes into its lists. */
export interface Program {
  readonly matrices: readonly Matrix[];
  /** Norm weights, biases and rotary frequencies: tensors of one row, held in float32. */
  readonly vectors: readonly Vector[];
  /** A buffer holds one row for each token of a step. Buffers are reused from layer to layer. */
  readonly bufferWidths: readonly number[];
  /** Layers with the same window share a pool, and so a block table. Full attention has the window `Infinity`. */
  readonly poolWindowTokens: readonly number[];
  /** The first is an `embed` and the last a `sample`. */
  readonly operations: readonly Operation[];
}

export type FloatType = "bf16" | "f16" | "f32";
/** Only a pack holds quantised rows. native/runner/stored_rows.h lays them out. */
export type StoredType = FloatType | "int8" | "int4";

/** In a pack, each of the file's rows is followed by its CRC-32C, which starts from the seed plus the row's number. */
export interface PackedRows {
  readonly strideBytes: number;
  readonly checksumSeed: number;
}

export type TensorSource =
  /** Row-major and little-endian. A `transposed` tensor is stored as [columns, rows], as GPT-2's are. */
  | {
      readonly kind: "file";
      readonly path: string;
      readonly offsetBytes: number;
      readonly transposed: boolean;
      readonly packed?: PackedRows;
    }
  /** Uniform, with this mean and standard deviation, rounded to the stored type; equal on every back end. */
  | {
      readonly kind: "random";
      readonly seed: number;
      readonly mean: number;
      readonly deviation: number;
      /** Of the seed's sequence; 0 by default. */
      readonly firstElement?: number;
    }
  /** Row-major. Copied at load and rounded to the stored type. */
  | { readonly kind: "values"; readonly values: Float32Array };

export interface Tensor {
  readonly type: StoredType;
  readonly rows: number;
  readonly columns: number;
  readonly source: TensorSource;
}

/** [outputs, inputs]: the rows of its parts, in order. The parts share one type and one number of columns. */
export interface Matrix {
  readonly parts: readonly Tensor[];
}

/** The values of its parts, end to end. */
export interface Vector {
  readonly parts: readonly Tensor[];
  /** Added to each value, in float32. */
  readonly offset?: number;
}

export interface Norm {
  /** `layer` subtracts the mean first. */
  readonly kind: "rms" | "layer";
  readonly weight: number;
  readonly bias?: number;
  readonly epsilon: number;
}

export type Activation = "none" | "silu" | "gelu_tanh" | "relu";

/** output = scale × tokens[token] + positions[position] */
export interface Embed {
  readonly kind: "embed";
  readonly tokens: number;
  readonly positions?: number;
  /** 1 by default. */
  readonly scale?: number;
  readonly output: number;
}

/**
 * y = matrix · norm(input) + bias. The output is activation(y) or, when `gated`, activation(first half of y) times the
 * second half; a gated matrix has two parts, gate and up. With `accumulate` it is added to what the buffer holds.
 */
export interface Linear {
  readonly kind: "linear";
  readonly input: number;
  readonly norm?: Norm;
  readonly matrix: number;
  readonly bias?: number;
  readonly activation: Activation;
  readonly gated: boolean;
  readonly accumulate: boolean;
  /** Only with `accumulate`: the output passes through this norm before it is added. */
  readonly outputNorm?: Norm;
  /**
   * Its input is what a ReLU has just written, and so mostly zeros. A back end may then hold the matrix by column, one
   * for each neuron, and read only the columns that a step needs. It accumulates, and has no norm or activation.
   */
  readonly sparse?: boolean;
  /** On the ReLU before a `sparse` linear: a predictor has written the output, and its zeros stay zeros. */
  readonly predicted?: boolean;
  readonly output: number;
}

/**
 * The input row is [queries, keys, values]. Heads are normed and rotated, keys and values are stored in this
 * operation's own share of the pool, and each token then attends to the last `window` positions, its own included.
 */
export interface Attend {
  readonly kind: "attend";
  readonly input: number;
  readonly heads: number;
  readonly kvHeads: number;
  readonly headSize: number;
  readonly queryNorm?: Norm;
  readonly keyNorm?: Norm;
  /** `headSize / 2` frequencies. Elements i and i + headSize / 2 turn by float32(position × frequency i). */
  readonly rotaryFrequencies?: number;
  readonly scale: number;
  readonly pool: number;
  readonly output: number;
}

/** A gated feed-forward. `up` has two parts, as a gated `Linear`'s matrix does. */
export interface Expert {
  readonly up: number;
  readonly down: number;
}

/**
 * With x = norm(input), each row chooses the experts with the greatest of router · x, and ties go to the lowest. In
 * ascending order, each chosen expert then adds weight × down · gated(up · x) to the output. The weights are the softmax
 * of router · x over the chosen experts with `normalizeWeights`, and over all of them without.
 */
export interface Experts {
  readonly kind: "experts";
  readonly input: number;
  readonly norm: Norm;
  /** A matrix with a row for each expert. */
  readonly router: number;
  /** All of one shape and stored type. */
  readonly experts: readonly Expert[];
  readonly expertsPerToken: number;
  readonly normalizeWeights: boolean;
  readonly activation: Activation;
  readonly output: number;
}

/** logits = matrix · norm(input), for a step's output rows alone, then sampling or scoring. */
export interface Sample {
  readonly kind: "sample";
  readonly input: number;
  readonly norm: Norm;
  readonly matrix: number;
  /** Rows of the matrix past this are padding: they are never sampled and have no probability. */
  readonly vocabularySize: number;
}

export type Operation = Embed | Linear | Attend | Experts | Sample;
