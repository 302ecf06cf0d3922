import type { RateSearch } from "../results/results.ts";

/** The search ends once the rates that met and missed the target are within this factor. */
const PRECISION = 1.1;

export type Bracket = Omit<RateSearch, "target">;

/**
 * The next rate to try: doubles or halves until the answer is bracketed, then bisects. Undefined when the answer is
 * known, or lies outside the limits.
 */
export function nextRate({ metRate, missedRate }: Bracket, limits: { min: number; max: number }): number | undefined {
  if (metRate !== undefined && missedRate !== undefined) {
    return missedRate / metRate > PRECISION ? Number(Math.sqrt(metRate * missedRate).toPrecision(3)) : undefined;
  }
  if (metRate !== undefined) return metRate * 2 <= limits.max ? metRate * 2 : undefined;
  return missedRate !== undefined && missedRate / 2 >= limits.min ? missedRate / 2 : undefined;
}
