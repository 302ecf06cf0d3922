/** What the status page shows. */

/** Where keys are set, only this tenant is shown the fleet. */
export const OPERATOR_TENANT = "operator";

/** What an engine's streams have delivered, counted from its start. */
export interface Deliveries {
  readonly promptTokens: number;
  readonly cachedTokens: number;
  readonly outputTokens: number;
  /** The online streams that have had a first token, and the sum of their waits for it. */
  readonly firstTokens: number;
  readonly firstTokenMs: number;
  /** The tokens that came after those, and the sum of the gaps before them. */
  readonly laterTokens: number;
  readonly laterTokenMs: number;
  readonly proposedDrafts: number;
  readonly acceptedDrafts: number;
}

export const NO_DELIVERIES: Deliveries = {
  ...{ promptTokens: 0, cachedTokens: 0, outputTokens: 0, proposedDrafts: 0, acceptedDrafts: 0 },
  ...{ firstTokens: 0, firstTokenMs: 0, laterTokens: 0, laterTokenMs: 0 },
};

export interface Activity extends Deliveries {
  readonly running: number;
  readonly waiting: number;
  /** The part of the KV cache that running sequences hold, from 0 to 1. */
  readonly kvUsage: number;
}

interface Report {
  readonly id: string;
  /** The name of its machine or pod. */
  readonly host: string;
  readonly model: string;
  /** When the figures were taken, by `Date.now()`. */
  readonly atMs: number;
}

export interface WorkerReport extends Report, Activity {
  readonly state: "serving" | "trial" | "draining";
  readonly hardware: string;
  readonly cacheTokens: number;
}

export interface DraftWorkerReport extends Report {
  readonly target: string;
  readonly sequences: number;
  readonly maxSequences: number;
  readonly draftedTokens: number;
}

export interface Fleet {
  readonly workers: readonly WorkerReport[];
  readonly draftWorkers: readonly DraftWorkerReport[];
}

export interface BatchProgress {
  readonly id: string;
  readonly tenant: string;
  readonly model: string;
  readonly status: string;
  /** This and the next two count rows. */
  readonly total: number;
  readonly completed: number;
  readonly failed: number;
}

/** The answer to `GET /status`. */
export interface Status extends Fleet {
  /** Absent while Redis does not answer. */
  readonly batches?: readonly BatchProgress[];
}
