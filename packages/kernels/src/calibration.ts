import type { Runner } from "./runner.ts";

/** A predictor's weights, row-major: [rank, width], [rank], [neurons, rank] and [neurons]. */
export interface FittedPredictor {
  readonly in: Float32Array;
  readonly inBias: Float32Array;
  readonly out: Float32Array;
  readonly outBias: Float32Array;
}

/** What fitting predictors needs beyond a runner. Only the CPU has it. Calls run in order with the steps. */
export interface Calibrator {
  /** The next step starts from these rows, one a token, in place of its embeddings. */
  feed(rows: Float32Array): Promise<void>;
  /** The first rows of a buffer, end to end, as the last step left them. */
  readBuffer(buffer: number, rows: number): Promise<Float32Array>;
  /**
   * Fits a predictor of which outputs of a ReLU linear are positive, to rows of that operation's input. The rank is at
   * most the operation's width. The result does not depend on the number of threads.
   */
  fitPredictor(operation: number, inputs: readonly Float32Array[], rank: number): Promise<FittedPredictor>;
}

export type CalibrationRunner = Runner & Calibrator;
