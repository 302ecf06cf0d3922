import { createHash } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";
import type { Matrix, Program, Tensor } from "@slipstream/kernels";

const WINDOWS_PER_TENSOR = 16;
const WINDOW_BYTES = 2048;

/**
 * A hash of the operations and of samples from every tensor, with no paths, offsets or names in it. Training moves
 * nearly all elements of a tensor that it touches, so samples tell fine-tunes apart. The exception is tuning only the
 * embeddings of added tokens, so each of those rows is sampled too.
 */
export function identifyWeights(program: Program, addedTokens: readonly number[]): string {
  const byToken = new Set(
    program.operations.flatMap((op) => (op.kind === "embed" ? op.tokens : op.kind === "sample" ? op.matrix : [])),
  );
  const digestParts = ({ parts }: Matrix, rows: readonly number[] = []): string[] =>
    parts.map((part) => digestTensor(part, rows));
  const description = {
    ...program,
    matrices: program.matrices.map((matrix, id) => digestParts(matrix, byToken.has(id) ? addedTokens : [])),
    vectors: program.vectors.map((vector) => digestParts(vector)),
  };
  return createHash("sha256").update(JSON.stringify(description)).digest("hex");
}

/** Covers a small tensor whole; a large one by evenly spaced windows from end to end, and the start of `extraRows`. */
export function digestTensor({ type, rows, columns, source }: Tensor, extraRows: readonly number[] = []): string {
  const hash = createHash("sha256").update(`${type} ${rows} ${columns}`);
  if (source.kind === "random") return hash.update(JSON.stringify(source)).digest("hex");
  if (source.kind === "values") return hash.update(source.values).digest("hex");

  const rowBytes = columns * (type === "f32" ? 4 : 2);
  const window = Buffer.alloc(Math.min(WINDOW_BYTES, rows * rowBytes));
  const lastStart = rows * rowBytes - window.length;
  const gaps = Math.min(WINDOWS_PER_TENSOR - 1, Math.ceil(lastStart / window.length));
  const starts = [
    ...Array.from({ length: gaps }, (_, gap) => Math.floor((gap * lastStart) / gaps)),
    lastStart,
    ...extraRows.map((row) => Math.min(row * rowBytes, lastStart)),
  ];
  // Thousands of small reads at start-up: through libuv's pool they would take several times as long.
  const file = openSync(source.path, "r");
  try {
    for (const start of starts) {
      readSync(file, window, 0, window.length, source.offsetBytes + start);
      hash.update(window);
    }
  } finally {
    closeSync(file);
  }
  return hash.digest("hex");
}
