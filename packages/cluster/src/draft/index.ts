export { DraftLink, type DraftOrder, type DraftReplies, type Verifier } from "./draft-link.ts";
export { DraftTier, type DraftTierOptions } from "./draft-tier.ts";
export type { DraftChannel, DraftListener } from "./remote-draft-worker.ts";
export { type RunChange, RunReader, RunWriter } from "./runs.ts";
