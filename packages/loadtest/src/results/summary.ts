import { median } from "@slipstream/protocol";
import type { LatencyTarget, Load, Measurement, Percentiles, Point } from "./results.ts";

/** The rounds of several targets at one load, each compared with the last target. */
export function comparePoints(load: Load, targets: readonly { name: string; rounds: Measurement[] }[]): Point[] {
  const points = targets
    .filter(({ rounds }) => rounds.length > 0)
    .map(({ name, rounds }) => ({ target: name, load, summary: summarize(rounds), rounds }));
  const baseline = points.length > 1 && points.length === targets.length ? points.at(-1)?.summary : undefined;
  if (!baseline?.outputTokensPerSecond || baseline.errors.length > 0) return points;
  return points.map((point) =>
    point.summary.errors.length > 0
      ? point
      : { ...point, ratio: point.summary.outputTokensPerSecond / baseline.outputTokensPerSecond },
  );
}

/** A request that failed has no latency, so any error misses the target. */
export function meetsTarget({ errors, firstTokenMs, gapMs }: Measurement, target: LatencyTarget): boolean {
  return errors.length === 0 && isWithin(firstTokenMs.p99, target.firstTokenMs) && isWithin(gapMs.p99, target.gapMs);
}

export function isWithin(valueMs: number | undefined, limitMs: number | undefined): boolean {
  return valueMs === undefined || limitMs === undefined || valueMs <= limitMs;
}

function summarize(rounds: readonly Measurement[]): Measurement {
  type Pick<T> = (round: Measurement) => T;
  const middle = (pick: Pick<number | undefined>): number | undefined => {
    const figures = rounds.flatMap((round) => pick(round) ?? []);
    return figures.length > 0 ? median(figures) : undefined;
  };
  const sum = (pick: Pick<number>): number => rounds.reduce((total, round) => total + pick(round), 0);
  const middles = (pick: Pick<Percentiles>): Percentiles => ({
    p50: middle((round) => pick(round).p50),
    p90: middle((round) => pick(round).p90),
    p99: middle((round) => pick(round).p99),
    max: middle((round) => pick(round).max),
  });
  return {
    requests: sum((round) => round.requests),
    succeeded: sum((round) => round.succeeded),
    seconds: middle((round) => round.seconds) ?? 0,
    promptTokens: middle((round) => round.promptTokens),
    outputTokens: middle((round) => round.outputTokens) ?? 0,
    requestsPerSecond: middle((round) => round.requestsPerSecond) ?? 0,
    promptTokensPerSecond: middle((round) => round.promptTokensPerSecond),
    outputTokensPerSecond: middle((round) => round.outputTokensPerSecond) ?? 0,
    goodRequestsPerSecond: middle((round) => round.goodRequestsPerSecond),
    cachedShare: middle((round) => round.cachedShare),
    proposedDrafts: middle((round) => round.proposedDrafts),
    acceptedDrafts: middle((round) => round.acceptedDrafts),
    firstTokenMs: middles((round) => round.firstTokenMs),
    gapMs: middles((round) => round.gapMs),
    requestMs: middles((round) => round.requestMs),
    longestPauseMs: middle((round) => round.longestPauseMs),
    errors: mergeErrors(rounds.flatMap((round) => round.errors)),
    harness: {
      busyShare: middle((round) => round.harness.busyShare) ?? 0,
      lateMs: middle((round) => round.harness.lateMs) ?? 0,
      cpuMicrosecondsPerToken: middle((round) => round.harness.cpuMicrosecondsPerToken),
    },
    warnings: [...new Set(rounds.flatMap((round) => round.warnings))],
  };
}

/** One entry for each kind, with its first example. */
export function mergeErrors(errors: Measurement["errors"]): Measurement["errors"] {
  const byKind = new Map<string, Measurement["errors"][number]>();
  for (const error of errors) {
    const known = byKind.get(error.kind);
    byKind.set(error.kind, known ? { ...known, count: known.count + error.count } : error);
  }
  return [...byKind.values()];
}
