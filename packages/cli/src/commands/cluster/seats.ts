import { spawnSync } from "node:child_process";

/** Where one process of a local cluster computes. */
export interface Seat {
  /** As CUDA_VISIBLE_DEVICES names it. Absent on the CPU. */
  readonly gpu: string | undefined;
  /** Its part of that device. */
  readonly share: number;
}

/** A draft worker takes this much of a device for each whole part that the device's workers take. */
const DRAFT_WEIGHT = 1 / 3;

/** The cards that this process may use. CUDA itself is not asked, since that would take memory on the first. */
export function visibleGpus(): string[] {
  // By UUID, since nvidia-smi and CUDA may number the cards differently.
  const { status, stdout } = spawnSync("nvidia-smi", ["--query-gpu=uuid", "--format=csv,noheader"], {
    encoding: "utf8",
  });
  return status === 0 ? parseGpuList(process.env.CUDA_VISIBLE_DEVICES ?? stdout.replaceAll("\n", ",")) : [];
}

/** As CUDA reads CUDA_VISIBLE_DEVICES: up to the first entry that is not a number or a UUID. */
export function parseGpuList(list: string): string[] {
  const entries = list.split(",").map((entry) => entry.trim());
  const invalid = entries.findIndex((entry) => !/^(\d+|(GPU|MIG)-.+)$/.test(entry));
  return invalid < 0 ? entries : entries.slice(0, invalid);
}

/**
 * Deals the workers, and then the draft workers, round the cards; with no card, all share the CPU. On a device that has
 * both, the draft workers get a quarter.
 */
export function assignSeats(
  gpus: readonly string[],
  workers: number,
  draftWorkers: number,
): { workers: Seat[]; draftWorkers: Seat[] } {
  const dealt = Array.from({ length: workers + draftWorkers }, (_, turn) => gpus[turn % Math.max(1, gpus.length)]);
  const [ofWorkers, ofDraftWorkers] = [dealt.slice(0, workers), dealt.slice(workers)];
  const seatsOf = (tier: typeof dealt, weight: number) =>
    tier.map((gpu) => {
      const claimed = (ofWorkers.includes(gpu) ? 1 : 0) + (ofDraftWorkers.includes(gpu) ? DRAFT_WEIGHT : 0);
      return { gpu, share: weight / claimed / tier.filter((other) => other === gpu).length };
    });
  return { workers: seatsOf(ofWorkers, 1), draftWorkers: seatsOf(ofDraftWorkers, DRAFT_WEIGHT) };
}
