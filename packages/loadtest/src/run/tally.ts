import { createHistogram, type RecordableHistogram } from "node:perf_hooks";
import type { Failure } from "../client/client.ts";
import { singleLine } from "../report/table.ts";
import type { LatencyTarget, Measurement, Percentiles } from "../results/results.ts";
import { isWithin, mergeErrors } from "../results/summary.ts";
import type { Reply } from "./reply.ts";

const MAX_EXAMPLE_CHARACTERS = 300;
/** What a chat template may put before every prompt. */
const TEMPLATE_TOKENS = 40;

/** Adds up the requests of one pass, in memory that does not grow with their number. */
export class Tally {
  succeeded = 0;
  failed = 0;
  readonly #target: LatencyTarget | undefined;
  readonly #firstTokens = createHistogram();
  readonly #gaps = createHistogram();
  readonly #requests = createHistogram();
  #errors: Measurement["errors"] = [];
  #good = 0;
  #outputTokens = 0;
  #promptTokens: number | undefined;
  #cachedTokens: number | undefined;
  #proposedDrafts: number | undefined;
  #acceptedDrafts: number | undefined;
  #longestPauseMs: number | undefined;
  readonly #warnings = new Set<string>();

  constructor(target: LatencyTarget | undefined) {
    this.#target = target;
  }

  addFailure({ kind, message }: Failure): void {
    this.failed++;
    const example = singleLine(message).trim().slice(0, MAX_EXAMPLE_CHARACTERS);
    this.#errors = mergeErrors([...this.#errors, { kind, count: 1, example }]);
  }

  addReply(reply: Reply, sharedTokens: number): void {
    this.succeeded++;
    this.#outputTokens += reply.outputTokens;
    const { promptTokens, cachedTokens, drafts } = reply.usage ?? {};
    if (drafts !== undefined) {
      this.#proposedDrafts = (this.#proposedDrafts ?? 0) + drafts.proposed;
      this.#acceptedDrafts = (this.#acceptedDrafts ?? 0) + drafts.accepted;
    }
    if (promptTokens !== undefined) this.#promptTokens = (this.#promptTokens ?? 0) + promptTokens;
    if (cachedTokens !== undefined) this.#cachedTokens = (this.#cachedTokens ?? 0) + cachedTokens;
    record(this.#firstTokens, reply.firstTokenMs);
    record(this.#requests, reply.requestMs);
    const slowShare = this.#addGaps(reply.pauses);
    if (slowShare <= 0.01 && isWithin(reply.firstTokenMs, this.#target?.firstTokenMs)) this.#good++;

    if (reply.countedChunks) {
      this.#warnings.add("the server sent neither token ids nor usage, so chunks were counted and speed may read low");
    }
    if ((cachedTokens ?? 0) > sharedTokens + TEMPLATE_TOKENS) {
      this.#warnings.add("the server had these prompts cached from an earlier run: use another --seed");
    }
  }

  /** The tokens of a chunk share the wait for it. Returns the share of gaps that were over the target. */
  #addGaps(pauses: Reply["pauses"]): number {
    let gaps = 0;
    let slowGaps = 0;
    let owed = 0;
    for (const { ms, tokens } of pauses) {
      this.#longestPauseMs = Math.max(this.#longestPauseMs ?? 0, ms);
      for (owed += tokens; owed >= 1; owed--) record(this.#gaps, ms / tokens);
      gaps += tokens;
      if (!isWithin(ms / tokens, this.#target?.gapMs)) slowGaps += tokens;
    }
    return gaps > 0 ? slowGaps / gaps : 0;
  }

  measure(seconds: number): Omit<Measurement, "harness"> {
    const promptTokens = this.#promptTokens;
    return {
      requests: this.succeeded + this.failed,
      succeeded: this.succeeded,
      seconds,
      promptTokens,
      outputTokens: this.#outputTokens,
      requestsPerSecond: this.succeeded / seconds,
      promptTokensPerSecond: promptTokens === undefined ? undefined : promptTokens / seconds,
      outputTokensPerSecond: this.#outputTokens / seconds,
      goodRequestsPerSecond: this.#target && this.#good / seconds,
      cachedShare: promptTokens && this.#cachedTokens !== undefined ? this.#cachedTokens / promptTokens : undefined,
      proposedDrafts: this.#proposedDrafts,
      acceptedDrafts: this.#acceptedDrafts,
      firstTokenMs: percentiles(this.#firstTokens),
      gapMs: percentiles(this.#gaps),
      requestMs: percentiles(this.#requests),
      longestPauseMs: this.#longestPauseMs,
      errors: this.#errors,
      warnings: [...this.#warnings],
    };
  }
}

/** A histogram holds whole numbers from 1 up, to three significant digits: here, microseconds. */
function record(histogram: RecordableHistogram, ms: number): void {
  histogram.record(Math.max(1, Math.round(ms * 1000)));
}

function percentiles(histogram: RecordableHistogram): Percentiles {
  if (histogram.count === 0) return {};
  // By nearest rank. The histogram rounds a rank, where it should go up: its p99 of 60 values would skip the worst.
  const at = (percent: number): number =>
    histogram.percentile((100 * Math.ceil((percent * histogram.count) / 100)) / histogram.count) / 1000;
  return { p50: at(50), p90: at(90), p99: at(99), max: histogram.max / 1000 };
}
