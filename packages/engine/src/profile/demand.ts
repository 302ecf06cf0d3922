import type { Attend, Expert, Linear, Matrix, Operation, Program, RunnerInfo } from "@slipstream/kernels";
import { BLOCK_TOKENS } from "@slipstream/protocol";
import { expertBytesRead } from "../cost/experts.ts";
import { Work } from "../cost/work.ts";
import { sum } from "../statistics.ts";
import type { Probe, ProbeSpan } from "./probe.ts";

/** The least that an operation must do. Bytes are weights and KV cache read once; activations are not counted. */
export interface Demand {
  readonly bytes: number;
  readonly flops: number;
}

/** One for each operation of the program, over all of the probe's steps. */
export function demandsOf(program: Program, info: RunnerInfo, probe: Probe): Demand[] {
  // Rows meet only in attention, so from the last one on, only those that give an output need computing.
  const lastAttend = program.operations.findLastIndex(({ kind }) => kind === "attend");
  const outputSteps = probe.map(outputRowsOf).filter((spans) => spans.length > 0);
  return program.operations.map((operation, index) =>
    total((index < lastAttend ? probe : outputSteps).map((spans) => demandOf(operation, program, info, spans))),
  );
}

function outputRowsOf(spans: readonly ProbeSpan[]): ProbeSpan[] {
  return spans
    .filter(({ outputCount }) => outputCount > 0)
    .map((span) => ({ ...span, start: span.start + span.tokenCount - span.outputCount, tokenCount: span.outputCount }));
}

export function total(demands: readonly Demand[]): Demand {
  return { bytes: sum(demands.map(({ bytes }) => bytes)), flops: sum(demands.map(({ flops }) => flops)) };
}

/** The operation's part in its layer. Those with one name are reported together. */
export function roleOf({ operations }: Program, index: number): string {
  const operation = operations[index] as Operation;
  if (operation.kind === "embed") return "embedding";
  if (operation.kind === "attend") return "attention";
  if (operation.kind === "experts") return "experts";
  if (operation.kind === "sample") return "output layer and sampling";
  if (operations[index + 1]?.kind === "attend") return "query, key and value";
  if (operations[index - 1]?.kind === "attend") return "attention output";
  if (goesByNeuron(operation)) return "active neurons";
  if (operations.slice(index + 1, index + 3).some((next) => next.kind === "linear" && next.predicted))
    return "predictor";
  return isActivated(operation) ? "feed-forward up" : "feed-forward down";
}

function goesByNeuron(operation: Operation): boolean {
  return operation.kind === "linear" && Boolean(operation.sparse || operation.predicted);
}

function isActivated({ gated, activation }: Linear): boolean {
  return gated || activation !== "none";
}

function demandOf(operation: Operation, program: Program, info: RunnerInfo, spans: readonly ProbeSpan[]): Demand {
  const windowTokens = operation.kind === "attend" ? (program.poolWindowTokens[operation.pool] as number) : Infinity;
  const work = new Work([{ windowTokens, share: 1 }]);
  for (const { start, tokenCount, outputCount } of spans) work.addSpan(start, tokenCount, outputCount);

  if (operation.kind === "attend") {
    const flops = 4 * work.pairs * operation.heads * operation.headSize;
    return { bytes: work.context * cachedBytesPerToken(operation, program, info), flops };
  }
  // A token may use no neuron at all.
  if (goesByNeuron(operation)) return { bytes: 0, flops: 0 };
  const weightsOf = (matrix: number): number =>
    sum((program.matrices[matrix] as Matrix).parts.map((part) => part.rows * part.columns));
  if (operation.kind === "experts") {
    const { up, down } = operation.experts[0] as Expert;
    const weights = weightsOf(operation.router) + operation.expertsPerToken * (weightsOf(up) + weightsOf(down));
    return { bytes: expertBytesRead(operation, info.matrixBytes, work.tokens), flops: 2 * work.tokens * weights };
  }
  const matrix = operation.kind === "embed" ? operation.tokens : operation.matrix;
  const { parts } = program.matrices[matrix] as Matrix;
  const bytes = info.matrixBytes[matrix] as number;
  if (operation.kind === "embed")
    return { bytes: (work.tokens * bytes) / sum(parts.map(({ rows }) => rows)), flops: 0 };
  return { bytes, flops: 2 * work.tokens * weightsOf(matrix) };
}

/** The layers of a pool share its blocks in proportion to their keys' width. */
function cachedBytesPerToken(attend: Attend, { operations }: Program, info: RunnerInfo): number {
  const widthOf = (other: Operation): number =>
    other.kind === "attend" && other.pool === attend.pool ? other.kvHeads * other.headSize : 0;
  return ((info.blockBytes[attend.pool] as number) / BLOCK_TOKENS) * (widthOf(attend) / sum(operations.map(widthOf)));
}
