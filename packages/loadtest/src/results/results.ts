import { decodeText, parseAs, parseJsonText } from "@slipstream/protocol";
import { z } from "zod";
import { FAILURE_KINDS } from "../client/client.ts";
import { readInputFile } from "../input-file.ts";

export const RESULTS_FORMAT = "slipstream-load/1";

/** Absent where there was nothing to measure. */
const figure = z.number().optional();
const percentiles = z.object({ p50: figure, p90: figure, p99: figure, max: figure });

/** Rates, token counts and latencies cover the requests that succeeded, over the whole time of the pass. */
const measurement = z.object({
  requests: z.number(),
  succeeded: z.number(),
  seconds: z.number(),
  promptTokens: figure,
  outputTokens: z.number(),
  requestsPerSecond: z.number(),
  promptTokensPerSecond: figure,
  outputTokensPerSecond: z.number(),
  goodRequestsPerSecond: figure,
  cachedShare: figure,
  proposedDrafts: figure,
  acceptedDrafts: figure,
  firstTokenMs: percentiles,
  gapMs: percentiles,
  requestMs: percentiles,
  longestPauseMs: figure,
  errors: z.array(z.object({ kind: z.enum(FAILURE_KINDS), count: z.number(), example: z.string() })),
  harness: z.object({ busyShare: z.number(), lateMs: z.number(), cpuMicrosecondsPerToken: figure }),
  warnings: z.array(z.string()),
});

/** A number of clients that each wait for their reply, or requests a second that wait for nothing. */
const load = z.object({ loop: z.enum(["closed", "open"]), value: z.number() });

/** Limits on the 99th percentile. */
const latencyTarget = z.object({ firstTokenMs: figure, gapMs: figure });

const point = z.object({
  target: z.string(),
  load,
  /** Medians over the rounds, but request and error counts are sums. */
  summary: measurement,
  /** Output tokens a second over those of the last target. Absent if either had an error. */
  ratio: figure,
  rounds: z.array(measurement),
});

const rateSearch = z.object({
  target: z.string(),
  /** The highest rate that met the latency target, and the lowest that missed it. */
  metRate: figure,
  missedRate: figure,
});

const results = z.object({
  format: z.literal(RESULTS_FORMAT),
  label: z.string(),
  startedAt: z.string(),
  workload: z.string(),
  seed: z.number(),
  targets: z.array(z.object({ name: z.string(), url: z.string(), model: z.string().optional() })),
  latencyTarget: latencyTarget.optional(),
  points: z.array(point),
  rateSearches: z.array(rateSearch),
  warnings: z.array(z.string()),
  /** The rounds that were complete are kept. */
  interrupted: z.boolean(),
});

export type Percentiles = z.infer<typeof percentiles>;
export type Measurement = z.infer<typeof measurement>;
export type Load = z.infer<typeof load>;
export type LatencyTarget = z.infer<typeof latencyTarget>;
export type Point = z.infer<typeof point>;
export type RateSearch = z.infer<typeof rateSearch>;
export type Results = z.infer<typeof results>;

export async function readResults(path: string): Promise<Results> {
  const text = decodeText(await readInputFile(path), path);
  const expected = "a file written by slipstream load --json";
  return parseAs(results, parseJsonText(text, path, expected), path, expected);
}
