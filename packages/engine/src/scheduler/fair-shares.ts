import { blocksFor } from "@slipstream/protocol";
import type { Resident } from "./resident.ts";
import type { Sequence } from "./sequence.ts";

/** An amount of the two things that sequences hold. */
export interface Holding {
  readonly slots: number;
  readonly blocks: number;
}

const NOTHING: Holding = { slots: 0, blocks: 0 };

/**
 * For a full device: a running sequence that should give way to a waiting one, so that a tenant with long outputs
 * cannot keep the others out. A tenant's share is its part of the slots or of the blocks, whichever is greater. The
 * tenant with the largest share gives up its newest sequence, if it is left with no less than the claimant then has.
 * So the two never take turns to preempt each other. `residents` are in order of admission.
 */
export function findVictim(
  claimant: Sequence,
  residents: readonly Resident[],
  capacity: Holding,
): Resident | undefined {
  const shareOf = ({ slots, blocks }: Holding) => Math.max(slots / capacity.slots, blocks / capacity.blocks);
  const held = new Map<string, Holding>();
  const newest = new Map<string, Resident>();
  const heldWith = (sequence: Sequence, count: number): Holding => {
    const { slots, blocks } = held.get(sequence.tenant) ?? NOTHING;
    return { slots: slots + count, blocks: blocks + count * blocksFor(sequence.length) };
  };
  for (const resident of residents) {
    held.set(resident.sequence.tenant, heldWith(resident.sequence, 1));
    newest.set(resident.sequence.tenant, resident);
  }
  const shareWith = (sequence: Sequence, count: number) => shareOf(heldWith(sequence, count));
  const [victim] = [...newest.values()].sort(
    (left, right) => shareWith(right.sequence, -1) - shareWith(left.sequence, -1),
  );
  return victim !== undefined && shareWith(victim.sequence, -1) >= shareWith(claimant, 1) ? victim : undefined;
}
