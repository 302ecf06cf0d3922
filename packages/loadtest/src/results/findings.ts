import { formatCell, formatNumber } from "../report/table.ts";
import type { LatencyTarget, Load, Point, RateSearch, Results } from "./results.ts";
import { meetsTarget } from "./summary.ts";

/** Token counts of two targets that differ by more than this share make their speeds hard to compare. */
const MAX_WORK_DIFFERENCE = 0.01;

/** What a table of figures does not say by itself. Any failure fails the run. */
export interface Findings {
  readonly conclusions: readonly string[];
  readonly warnings: readonly string[];
  readonly failures: readonly string[];
}

export function describeLoad({ loop, value }: Load): string {
  if (loop === "open") return `${formatNumber(value)} req/s`;
  return `${formatNumber(value)} ${value === 1 ? "client" : "clients"}`;
}

export function describeLatencyTarget({ firstTokenMs, gapMs }: LatencyTarget): string {
  return [
    ...(firstTokenMs === undefined ? [] : [`p99 first token within ${firstTokenMs} ms`]),
    ...(gapMs === undefined ? [] : [`p99 gap within ${gapMs} ms`]),
  ].join(" and ");
}

export function findingsOf(results: Results): Findings {
  const { points, rateSearches, latencyTarget, interrupted } = results;
  const errors = points.flatMap(describeErrors);
  const warnings = [
    ...results.warnings,
    ...points.flatMap((point) => point.summary.warnings.map((warning) => `${nameOf(point)}: ${warning}`)),
  ];
  const stopped = interrupted ? ["the run was stopped early"] : [];
  if (rateSearches.length > 0) {
    // A search overloads the server on purpose: its misses and errors only steer it.
    const describe = (search: RateSearch): string => describeSearch(search, latencyTarget ?? {});
    return {
      conclusions: rateSearches.filter(({ metRate }) => metRate !== undefined).map(describe),
      warnings: [...warnings, ...errors],
      failures: [...rateSearches.filter(({ metRate }) => metRate === undefined).map(describe), ...stopped],
    };
  }
  const pairs = points.flatMap((point) => withBaseline(point, results));
  const misses = latencyTarget ? points.flatMap((point) => describeMiss(point, latencyTarget)) : [];
  return {
    conclusions: pairs.map(
      ({ point, baseline, ratio }) =>
        `${nameOf(point)}: ${ratio.toFixed(2)}× the output tokens a second of ${baseline.target}`,
    ),
    warnings: [...warnings, ...pairs.flatMap(({ point, baseline }) => describeUnequalWork(point, baseline))],
    failures: [...errors, ...misses, ...stopped],
  };
}

function nameOf({ target, load }: Point): string {
  return `${target}, ${describeLoad(load)}`;
}

function withBaseline(point: Point, { points, targets }: Results): { point: Point; baseline: Point; ratio: number }[] {
  const baseline = points.find(
    ({ target, load }) => target === targets.at(-1)?.name && load.value === point.load.value,
  );
  return baseline && baseline !== point && point.ratio !== undefined ? [{ point, baseline, ratio: point.ratio }] : [];
}

function describeErrors(point: Point): string[] {
  const { errors, requests } = point.summary;
  return errors.map(
    ({ kind, count, example }) => `${nameOf(point)}: ${count} of ${requests} failed (${kind}): ${example}`,
  );
}

function describeMiss(point: Point, target: LatencyTarget): string[] {
  // Errors have lines of their own.
  if (meetsTarget({ ...point.summary, errors: [] }, target)) return [];
  const { firstTokenMs, gapMs } = point.summary;
  const measured = `first token ${formatCell(firstTokenMs.p99)} ms, gap ${formatCell(gapMs.p99)} ms`;
  return [`${nameOf(point)}: missed the target of ${describeLatencyTarget(target)} (${measured})`];
}

function describeUnequalWork(point: Point, baseline: Point): string[] {
  return (["prompt", "output"] as const).flatMap((kind) => {
    const own = point.summary[`${kind}Tokens`];
    const other = baseline.summary[`${kind}Tokens`];
    if (own === undefined || other === undefined || Math.abs(own - other) <= MAX_WORK_DIFFERENCE * other) return [];
    return [
      `${nameOf(point)}: ${own} ${kind} tokens a round against ${other} for ${baseline.target}, so the work differs`,
    ];
  });
}

function describeSearch({ target, metRate, missedRate }: RateSearch, latencyTarget: LatencyTarget): string {
  const goal = describeLatencyTarget(latencyTarget);
  if (metRate === undefined) return `${target}: no rate that was tried kept ${goal}, without errors`;
  const bound = missedRate === undefined ? "no higher rate was tried" : `${formatNumber(missedRate)} missed`;
  return `${target}: ${formatNumber(metRate)} requests a second is the highest rate with ${goal} (${bound})`;
}
