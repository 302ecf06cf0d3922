import { SlipstreamError, type TokenChunk, type TokenRequest } from "@slipstream/protocol";
import type { Outcome } from "./attempt.ts";
import type { RemoteWorker } from "./remote-worker.ts";
import type { Roster } from "./roster.ts";

/** A stream fails when this many attempts in a row are lost or break, with no token between them. */
const MAX_SETBACKS = 5;

/** Decides where each attempt of one stream goes, and when to give the stream up. */
export class Route {
  readonly #request: TokenRequest;
  readonly #roster: Roster;
  readonly #resumeTimeoutMs: number;
  readonly #textHash: string;
  /** Set by the first chunk. Only a worker with the same fingerprint would go on with the same tokens. */
  #fingerprint: string | undefined;
  /** Workers that turned the stream away since it last advanced or waited, and the last of their reasons. */
  #refusals: { readonly workers: readonly RemoteWorker[]; readonly error: SlipstreamError } | undefined;
  #setbacks = 0;
  /** Set while an interrupted stream looks for a worker. A new request does not wait for one. */
  #deadlineMs: number | undefined;

  constructor(request: TokenRequest, roster: Roster, resumeTimeoutMs: number) {
    const listing = roster.listing(request.model);
    if (!listing) throw new SlipstreamError("not_found", `no worker serves ${request.model}`, { field: "model" });
    this.#request = request;
    this.#roster = roster;
    this.#resumeTimeoutMs = resumeTimeoutMs;
    this.#textHash = listing.card.textHash;
  }

  /** Whether the reader has had a chunk. */
  get opened(): boolean {
    return this.#fingerprint !== undefined;
  }

  /** The least loaded worker that can take the stream, or nothing if it should wait. Ties go to the oldest. */
  choose(nowMs: number): RemoteWorker | undefined {
    let best: RemoteWorker | undefined;
    for (const worker of this.#roster.listing(this.#request.model)?.workers ?? []) {
      if (this.#suits(worker) && (!best || worker.load < best.load)) best = worker;
    }
    if (best) return best;
    if (this.#deadlineMs === undefined || nowMs >= this.#deadlineMs) throw this.#refusals?.error ?? this.#noWorker();
    this.#refusals = undefined;
    return undefined;
  }

  advanced(worker: RemoteWorker, chunk: TokenChunk): void {
    this.#fingerprint = worker.model.fingerprint;
    if (chunk.tokens.length === 0) return;
    this.#refusals = undefined;
    this.#setbacks = 0;
  }

  /** Takes note of an attempt that ended short of a finish. Throws if another would not help. */
  interrupted(worker: RemoteWorker, outcome: Outcome, nowMs: number): void {
    if (outcome.kind === "failed") {
      const { error } = outcome;
      if (!["overloaded", "unavailable", "internal"].includes(error.code)) throw error;
      this.#refusals = { workers: [...(this.#refusals?.workers ?? []), worker], error };
      // A full worker has done no work, so it neither counts against the stream nor earns it more time.
      if (error.code === "overloaded") return;
    }
    if (outcome.kind !== "stalled" && ++this.#setbacks >= MAX_SETBACKS) {
      if (outcome.kind === "failed") throw outcome.error;
      throw new SlipstreamError("unavailable", `the request was lost ${MAX_SETBACKS} times in a row`);
    }
    this.#deadlineMs = nowMs + this.#resumeTimeoutMs;
  }

  #suits(worker: RemoteWorker): boolean {
    const { textHash, fingerprint, maxModelTokens } = worker.model;
    return (
      textHash === this.#textHash &&
      fingerprint === (this.#fingerprint ?? fingerprint) &&
      maxModelTokens >= this.#request.prompt.length + this.#request.maxTokens &&
      !this.#refusals?.workers.includes(worker)
    );
  }

  #noWorker(): SlipstreamError {
    const { model, prompt, maxTokens } = this.#request;
    if (this.opened) {
      return new SlipstreamError("unavailable", `no worker for ${model} is left that would give the same tokens`);
    }
    const some = this.#roster.listing(model)?.workers.length;
    const problem = some ? `can take a request of ${prompt.length + maxTokens} tokens` : "is running";
    return new SlipstreamError("unavailable", `no worker for ${model} ${problem}`);
  }
}
