/** What measurements are summed up and shown with. Of no values, a statistic is NaN. */

/** By nearest rank. `share` is from 0 to 1. */
export function percentile(values: readonly number[], share: number): number {
  return ascending(values)[Math.max(0, Math.ceil(share * values.length) - 1)] ?? Number.NaN;
}

/** Halfway between the two middle values, where there are two. */
export function median(values: readonly number[]): number {
  const sorted = ascending(values);
  return ((sorted[(sorted.length - 1) >> 1] ?? Number.NaN) + (sorted[sorted.length >> 1] ?? Number.NaN)) / 2;
}

export function percent(share: number, decimals = 0): string {
  return `${(100 * share).toFixed(decimals)}%`;
}

function ascending(values: readonly number[]): number[] {
  return values.toSorted((left, right) => left - right);
}
