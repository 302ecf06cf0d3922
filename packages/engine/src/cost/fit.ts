export interface Sample {
  readonly features: readonly number[];
  /** Positive. */
  readonly value: number;
  readonly weight: number;
}

const MAX_SWEEPS = 2000;
const CONVERGED = 1e-6;
/** Where the samples cannot tell features apart, this shares the value between them. */
const RIDGE = 1e-5;

/**
 * The coefficients, none negative, with the least weighted squares of the relative error: a step of 1 ms matters as
 * much as one of 100. Solved by coordinate descent, which is quick when `start` is an earlier answer.
 */
export function fitNonNegative(samples: readonly Sample[], start: readonly number[]): number[] {
  const rows = samples.map(({ features, value, weight }) => ({
    scaled: features.map((feature) => (Math.sqrt(weight) * feature) / value),
    target: Math.sqrt(weight),
  }));
  const columns = start.map((_, feature) => rows.map(({ scaled }) => scaled[feature] as number));
  const targets = rows.map(({ target }) => target);
  const equations = columns.map((column) => ({
    products: columns.map((other) => dot(column, other)),
    moment: dot(column, targets),
  }));
  const tolerance = CONVERGED * Math.sqrt(dot(targets, targets));

  const coefficients = [...start];
  for (let sweep = 0, moved = Number.POSITIVE_INFINITY; sweep < MAX_SWEEPS && moved > tolerance; sweep++) {
    moved = 0;
    for (const [feature, { products, moment }] of equations.entries()) {
      const own = products[feature] as number;
      const before = coefficients[feature] as number;
      const unexplained = moment - dot(products, coefficients) + own * before;
      const after = own > 0 ? Math.max(0, unexplained / (own * (1 + RIDGE))) : 0;
      coefficients[feature] = after;
      moved += Math.abs(after - before) * Math.sqrt(own);
    }
  }
  return coefficients;
}

export function dot(left: readonly number[], right: readonly number[]): number {
  let sum = 0;
  for (let index = 0; index < left.length; index++) sum += (left[index] as number) * (right[index] as number);
  return sum;
}
