export { DraftLink, type DraftOrder, type DraftReplies, type Verifier } from "./draft-link.ts";
export { DraftTier } from "./draft-tier.ts";
export type { DraftChannel } from "./remote-draft-worker.ts";
export { type RunChange, RunReader, RunWriter } from "./runs.ts";
