import { setTimeout as sleep } from "node:timers/promises";
import { redisCommand } from "../../shared/redis-command.ts";
import type { Seeded } from "../../shared/seeded.ts";
import type { Fleet } from "./fleet.ts";

/** Resolves once it has begun. It heals by itself, perhaps after the next has begun. */
type Fault = (fleet: Fleet, random: Seeded) => Promise<unknown>;

const downMs = (random: Seeded) => random.integer(0, 1500);
/** From too short to be noticed, to past a lease. */
const frozenMs = (random: Seeded) => random.integer(200, 4000);

export const FAULTS: Readonly<Record<string, Fault>> = {
  "kill a worker": ({ workers }, random) => random.pick(workers).kill(downMs(random)),
  "freeze a worker": ({ workers }, random) => random.pick(workers).freeze(frozenMs(random)),
  "kill a draft worker": ({ draftWorkers }, random) => random.pick(draftWorkers).kill(downMs(random)),
  "freeze a draft worker": ({ draftWorkers }, random) => random.pick(draftWorkers).freeze(frozenMs(random)),
  "replace every worker": async ({ workers }, random) => {
    for (const worker of random.shuffled(workers)) {
      await worker.replace();
      await worker.healed;
    }
  },
  "kill half of the workers": async ({ workers }, random) => {
    const half = random.shuffled(workers).slice(0, workers.length / 2);
    await Promise.all(half.map((worker) => worker.healed));
    await Promise.all(half.map((worker) => worker.kill(downMs(random))));
  },
  "kill a gateway": ({ gateways }, random) => random.pick(gateways).kill(downMs(random)),
  "freeze a gateway": ({ gateways }, random) => random.pick(gateways).freeze(frozenMs(random)),
  "restart NATS": ({ nats }, random) => nats.kill(downMs(random)),
  "freeze NATS": ({ nats }, random) => nats.freeze(frozenMs(random)),
  "restart Redis": ({ redis }, random) => redis.kill(downMs(random)),
  "freeze Redis": ({ redis }, random) => redis.freeze(frozenMs(random)),
  "flush Redis": ({ redis }) => redis.suffer(() => redisCommand(redis.current.url, "FLUSHALL")),
};

/** From too short to be noticed, to past the time at which the clients give their connections up. */
export const partition: Fault = async ({ island, workers }, random) => {
  const cutMs = random.pick([500, 2500, 5000, 14_000]);
  await workers[0]?.suffer(async () => {
    island?.setLink("down");
    await sleep(cutMs);
    island?.setLink("up");
  });
};
