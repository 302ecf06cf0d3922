/** Workers listen here for draft workers' offers. */
export const DRAFT_OFFERS = "slipstream.draft.offers";
/** A worker that has just connected asks here for every offer at once. */
export const DRAFT_ROLL_CALL = "slipstream.draft.roll-call";

export function draftWorkerSubject(draftWorkerId: string): string {
  return `slipstream.draft.worker.${draftWorkerId}`;
}

export function verifierSubject(verifierId: string): string {
  return `slipstream.draft.verifier.${verifierId}`;
}
