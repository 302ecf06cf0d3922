import { setTimeout as sleep } from "node:timers/promises";
import { TINY_MODEL } from "../../shared/models.ts";
import { startRole } from "../../shared/role.ts";
import { Seeded } from "../../shared/seeded.ts";
import { FAULTS, partition } from "./faults.ts";
import { ENGINE_FLAGS, type Fleet, rolesOf, startFleet } from "./fleet.ts";
import { stopAndAudit } from "./leftovers.ts";
import { makeTwins, type Tally, Traffic } from "./traffic.ts";

export interface ChaosOptions {
  /** Fixes the requests, the faults, their order and their lengths. Where each lands in a stream is up to the machine. */
  readonly seed: string;
  readonly faults: number;
  /** Only in a new network namespace. */
  readonly partition: boolean;
  onFault?(line: string): void;
}

export interface ChaosReport {
  /** How many of each kind. */
  readonly faults: Readonly<Record<string, number>>;
  readonly streams: Tally;
  /** Empty if all was well. */
  readonly problems: readonly string[];
}

export async function runChaos(options: ChaosOptions): Promise<ChaosReport> {
  const faultFree = await startRole(["serve", TINY_MODEL, ...ENGINE_FLAGS]);
  const twins = await makeTwins(options.seed, faultFree).finally(() => faultFree.child.stop());
  const problems: string[] = [];
  const fleet = await startFleet(options.partition, problems);
  const posts = [...rolesOf(fleet), fleet.nats, fleet.redis];
  try {
    const traffic = new Traffic(options.seed, twins, fleet.gateways, problems);
    const faults = await inflict(fleet, traffic, options);
    await Promise.all(posts.map((post) => post.healed));
    await traffic.stop();
    await stopAndAudit(fleet, problems);
    return { faults, streams: traffic.tally, problems: [...problems] };
  } finally {
    await Promise.all([...posts.map((post) => post.current.child.stop()), fleet.island?.close()]);
  }
}

/** Every kind comes once, in a random order, before any comes again. */
async function inflict(fleet: Fleet, traffic: Traffic, options: ChaosOptions): Promise<Record<string, number>> {
  const random = new Seeded(options.seed, "faults");
  const kinds = Object.entries(options.partition ? { ...FAULTS, "cut a worker off": partition } : FAULTS);
  const counts: Record<string, number> = {};
  while (traffic.faults < options.faults) {
    for (const [name, fault] of random.shuffled(kinds).slice(0, options.faults - traffic.faults)) {
      await sleep(random.integer(100, 1500));
      await fault(fleet, random);
      counts[name] = (counts[name] ?? 0) + 1;
      traffic.faults++;
      options.onFault?.(`${traffic.faults}: ${name} (${traffic.tally.equal} equal streams so far)`);
    }
  }
  return counts;
}
