import { createHash, hash } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import { type Matrix, type Program, rowBytes, type Tensor } from "@slipstream/kernels";

const WINDOWS_PER_TENSOR = 16;
/** Experts come by the ten thousand, and from a cold disk 16 windows of each would delay the start by many seconds. */
const WINDOWS_PER_EXPERT = 2;
const WINDOW_BYTES = 2048;

/** Names a forward pass over the tensors that have this id. */
export function identifyWeights({ matrices, vectors, ...pass }: Program, tensorsId: string): string {
  return hash("sha256", JSON.stringify([pass, tensorsId]));
}

/**
 * A hash of samples from every tensor, with no paths, offsets or names in it. Training moves
 * nearly all elements of a tensor that it touches, so samples tell fine-tunes apart. The exception is tuning only the
 * embeddings of added tokens, so each of those rows is sampled too.
 */
export function identifyTensors(program: Program, addedTokens: readonly number[]): string {
  const byToken = new Set(
    program.operations.flatMap((op) => (op.kind === "embed" ? op.tokens : op.kind === "sample" ? op.matrix : [])),
  );
  const ofExperts = new Set(
    program.operations.flatMap((op) => (op.kind === "experts" ? op.experts.flatMap(({ up, down }) => [up, down]) : [])),
  );
  const digestMatrix = ({ parts }: Matrix, id: number): string[] =>
    parts.map((part) =>
      digestTensor(part, byToken.has(id) ? addedTokens : [], ofExperts.has(id) ? WINDOWS_PER_EXPERT : undefined),
    );
  const description = {
    matrices: program.matrices.map(digestMatrix),
    vectors: program.vectors.map(({ parts }) => parts.map((part) => digestTensor(part))),
  };
  return hash("sha256", JSON.stringify(description));
}

/** Covers a small tensor whole; a large one by evenly spaced windows from end to end, and the start of `extraRows`. */
export function digestTensor(
  { type, rows, columns, source }: Tensor,
  extraRows: readonly number[] = [],
  windows = WINDOWS_PER_TENSOR,
): string {
  const digest = createHash("sha256").update(`${type} ${rows} ${columns}`);
  if (source.kind === "random") return digest.update(JSON.stringify(source)).digest("hex");
  if (source.kind === "values") return digest.update(source.values).digest("hex");

  const strideBytes = rowBytes(type, columns);
  const window = Buffer.alloc(Math.min(WINDOW_BYTES, rows * strideBytes));
  const lastStart = rows * strideBytes - window.length;
  const gaps = Math.min(windows - 1, Math.ceil(lastStart / window.length));
  const starts = [
    ...Array.from({ length: gaps }, (_, gap) => Math.floor((gap * lastStart) / gaps)),
    lastStart,
    ...extraRows.map((row) => Math.min(row * strideBytes, lastStart)),
  ];
  // Thousands of small reads at start-up: through libuv's pool they would take several times as long.
  const file = openSync(source.path, "r");
  try {
    for (const start of starts) {
      readSync(file, window, 0, window.length, source.offsetBytes + start);
      digest.update(window);
    }
  } finally {
    closeSync(file);
  }
  return digest.digest("hex");
}
