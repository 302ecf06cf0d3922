import { hash } from "node:crypto";
import type { TokenRequest } from "@slipstream/protocol";

/** Requests that agree this far prefer the same draft worker, which is then likely to have their prefix cached. */
const AFFINITY_TOKENS = 256;
/** A preferred draft worker may have this many more sequences than the least loaded. */
const AFFINITY_SLACK = 2;

export interface Candidate {
  readonly id: string;
  readonly load: number;
  readonly offer: { readonly maxSequences: number; readonly maxModelTokens: number };
}

/** Rendezvous hashing among the least loaded that have room, so that verifiers agree with no word between them. */
export function chooseDraftWorker<T extends Candidate>(
  candidates: Iterable<T>,
  { prompt, generated, cacheSalt }: Pick<TokenRequest, "prompt" | "generated" | "cacheSalt">,
): T | undefined {
  const length = prompt.length + generated.length;
  const able = [...candidates].filter(({ load, offer }) => load < offer.maxSequences && length < offer.maxModelTokens);
  if (able.length <= 1) return able[0];
  const leastLoad = Math.min(...able.map(({ load }) => load));
  const prefix = hash("sha256", `${cacheSalt} ${prompt.subarray(0, AFFINITY_TOKENS)}`);
  return able
    .filter(({ load }) => load <= leastLoad + AFFINITY_SLACK)
    .map((candidate) => ({ candidate, rank: hash("sha256", prefix + candidate.id) }))
    .reduce((best, next) => (next.rank > best.rank ? next : best)).candidate;
}
