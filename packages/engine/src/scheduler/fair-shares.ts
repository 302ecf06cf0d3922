import { blocksFor } from "@slipstream/protocol";
import type { PoolShape } from "../cache/block-pool.ts";
import { windowBlocks } from "../cache/block-table.ts";
import type { Resident } from "./resident.ts";
import type { Sequence } from "./sequence.ts";

/** What sequences share. */
export interface Room {
  readonly maxSlots: number;
  readonly pools: readonly PoolShape[];
}

interface Holding {
  readonly slots: number;
  /** One count a pool. */
  readonly blocks: readonly number[];
}

/**
 * For a full device: a running sequence that should give way to a waiting one, so that a tenant with long outputs
 * cannot keep the others out. A tenant's share is its part of the slots or of a pool, whichever is greatest. The
 * tenant with the largest share gives up its newest sequence, if it is left with no less than the claimant then has.
 * So the two never take turns to preempt each other. `residents` are in order of admission.
 */
export function findVictim(
  claimant: Sequence,
  residents: readonly Resident[],
  { maxSlots, pools }: Room,
): Resident | undefined {
  const shareOf = ({ slots, blocks }: Holding) =>
    Math.max(slots / maxSlots, ...pools.map((pool, index) => (blocks[index] as number) / pool.blocks));
  const held = new Map<string, Holding>();
  const newest = new Map<string, Resident>();
  const heldWith = (sequence: Sequence, count: number): Holding => {
    const { slots, blocks } = held.get(sequence.tenant) ?? { slots: 0, blocks: [] };
    const own = pools.map(({ windowTokens }) => Math.min(blocksFor(sequence.length), windowBlocks(windowTokens)));
    return { slots: slots + count, blocks: own.map((each, pool) => (blocks[pool] ?? 0) + count * each) };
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
