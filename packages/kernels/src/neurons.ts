/** A program's ReLU layers: their predictors, and how a pack bundles their neurons. */
import type { PackEntry, Section } from "./pack-rows.ts";
import type { Linear, Matrix, Operation, Program, Tensor } from "./program.ts";

/** Says that a neuron is active where out · (in · x + inBias) + outBias is positive, for the up matrix's own input x. */
export interface Predictor {
  /** [rank, width] */
  readonly in: Tensor;
  readonly inBias: Tensor;
  /** [neurons, rank] */
  readonly out: Tensor;
  readonly outBias: Tensor;
}

/** The indexes of the up operations that can have a predictor: one for each ReLU layer that has no gate. */
export function predictableLayers({ operations }: Program): number[] {
  return operations.flatMap((up, index) => {
    const down = operations[index + 1];
    return up.kind === "linear" && !up.gated && down?.kind === "linear" && down.sparse ? index : [];
  });
}

/** Puts two products before each of those operations, which then computes only the neurons that they name. */
export function withPredictors(program: Program, predictors: readonly Predictor[]): Program {
  const matrices = [...program.matrices];
  const vectors = [...program.vectors];
  const add = (list: Matrix[], tensor: Tensor): number => list.push({ parts: [tensor] }) - 1;
  const rankBuffer = program.bufferWidths.length;
  const layers = predictableLayers(program);

  const operations = program.operations.flatMap((operation, index): Operation[] => {
    const predictor = predictors[layers.indexOf(index)];
    if (!predictor) return [operation];
    const up = operation as Linear;
    const narrow = { matrix: add(matrices, predictor.in), bias: add(vectors, predictor.inBias) };
    const widen = { matrix: add(matrices, predictor.out), bias: add(vectors, predictor.outBias) };
    return [
      { ...up, ...narrow, activation: "none", output: rankBuffer },
      { ...up, ...widen, input: rankBuffer, norm: undefined },
      { ...up, predicted: true },
    ];
  });
  const rank = (predictors[0] as Predictor).in.rows;
  return { ...program, matrices, vectors, operations, bufferWidths: [...program.bufferWidths, rank] };
}

/**
 * A section for each entry, but for the ReLU layers. There a neuron's column of the down matrix becomes a row and,
 * where the up matrix is predicted, follows the neuron's row of that, so that one read brings both.
 */
export function bundleNeurons<Entry extends PackEntry>(program: Program, entries: readonly Entry[]): Section<Entry>[] {
  const sections = new Map(entries.map((entry) => [entry.tensor, [entry]]));
  const tensorOf = ({ matrix }: Linear) => program.matrices[matrix]?.parts[0] as Tensor;
  for (const [index, down] of program.operations.entries()) {
    if (down.kind !== "linear" || !down.sparse) continue;
    const up = program.operations[index - 1] as Linear;
    const columns = (sections.get(tensorOf(down)) ?? []).map((entry) => ({ ...entry, transposed: true }));
    sections.set(tensorOf(down), [...((up.predicted && sections.get(tensorOf(up))) || []), ...columns]);
    if (up.predicted) sections.delete(tensorOf(up));
  }
  return [...sections.values()];
}
