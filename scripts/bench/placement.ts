/**
 * Times routing among 256 simulated workers with full caches, on a real NATS and Redis, and measures what they cost
 * Redis. Run it on Linux with `npx tsx scripts/bench/placement.ts`.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { type ClusterClient, connectCluster } from "@slipstream/cluster";
import { BLOCK_TOKENS, percentile, type TokenRequest } from "@slipstream/protocol";
import { startWorker } from "@slipstream/worker";
import { FreeEngine, freeRequest } from "@slipstream/worker/testing";
import { BLOCKS } from "../../packages/cluster/src/placement/layout.ts";
import { fieldIn, pin } from "../shared/process-usage.ts";
import { redisCommand } from "../shared/redis-command.ts";
import { logger, Rig } from "../shared/rig.ts";
import { until } from "../shared/until.ts";

const WORKERS = 256;
const SYSTEM_TOKENS = 512;
const HISTORY_TOKENS = 1536;
const TURN_TOKENS = 128;
const CONVERSATIONS_EACH = 20;
const CONVERSATIONS = WORKERS * CONVERSATIONS_EACH;
const CACHE_TOKENS = SYSTEM_TOKENS + CONVERSATIONS_EACH * HISTORY_TOKENS;
const REQUESTS_PER_SECOND = 200;
const WARM_UP_REQUESTS = 600;
const REQUESTS = 2400;
/** One request in this many opens a conversation. The others go on with one that a worker holds. */
const NEW_EVERY = 4;
const IDLE_MS = 4000;
const never = new AbortController().signal;

/** Every conversation starts with the same system prompt, so its first blocks are on every worker. */
function turnOf(conversation: number, addedTokens: number): TokenRequest {
  const prompt = new Int32Array(SYSTEM_TOKENS + HISTORY_TOKENS + addedTokens).fill(conversation + 1, SYSTEM_TOKENS);
  return freeRequest(1, { prompt });
}

async function simulateWorkers(): Promise<void> {
  const { SLIPSTREAM_NATS: natsUrl = "", SLIPSTREAM_REDIS: redisUrl } = process.env;
  for (let worker = 0; worker < WORKERS; worker++) {
    const engine = new FreeEngine({ cacheTokens: CACHE_TOKENS });
    for (let conversation = worker; conversation < CONVERSATIONS; conversation += WORKERS) {
      for await (const _ of engine.generate(turnOf(conversation, 0), never));
    }
    await startWorker({ engine, natsUrl, redisUrl, logger });
  }
}

async function redisUsage(url: string) {
  const info = await redisCommand(url, "INFO");
  const field = (name: string) => fieldIn(info, name);
  return {
    memory: field("used_memory"),
    bytes: field("total_net_input_bytes") + field("total_net_output_bytes"),
    cpuSeconds: field("used_cpu_sys") + field("used_cpu_user"),
    seconds: performance.now() / 1000,
  };
}

async function reportTraffic(label: string, url: string, work: () => Promise<unknown>): Promise<void> {
  const before = await redisUsage(url);
  await work();
  const after = await redisUsage(url);
  const seconds = after.seconds - before.seconds;
  const bytes = Math.round((after.bytes - before.bytes) / seconds / WORKERS);
  const cpu = ((100 * (after.cpuSeconds - before.cpuSeconds)) / seconds).toFixed(1);
  console.log(`${label}: ${bytes} bytes a second for each worker, and ${cpu}% of a core in Redis`);
}

/** Routing is all from the call until the attempt is on its way: hashing, the round trip and the choice. */
async function timeRouting(client: ClusterClient, from: number, count: number): Promise<string> {
  const routingMs: number[] = [];
  let found = 0;
  const send = async (index: number) => {
    const request = turnOf(index % NEW_EVERY === 0 ? CONVERSATIONS + index : CONVERSATIONS - 1 - index, TURN_TOKENS);
    const startMs = performance.now();
    for await (const { start } of client.generate(request, never, () => routingMs.push(performance.now() - startMs))) {
      if ((start?.cachedTokens ?? 0) > SYSTEM_TOKENS) found++;
    }
  };
  const sent = [];
  for (let index = from; index < from + count; index++) {
    sent.push(send(index));
    await sleep(1000 / REQUESTS_PER_SECOND);
  }
  await Promise.all(sent);
  const [median, p99] = [0.5, 0.99].map((share) => percentile(routingMs, share).toFixed(2));
  return `routing: median ${median} ms, p99 ${p99} ms; ${found} of ${count - count / NEW_EVERY} turns found their history`;
}

async function measure(): Promise<void> {
  const rig = new Rig();
  const [nats, redis] = await Promise.all([rig.addNats(), rig.addRedis()]);
  const empty = await redisUsage(redis.url);
  const workers = rig.addSimulatedWorkers();
  // Real workers have machines of their own, so these must not take the core of the gateway and Redis.
  for (const pid of [process.pid, redis.child.pid]) pin(pid, 0);
  for (const pid of [workers.pid, nats.child.pid]) pin(pid, 1);
  const client = await connectCluster({ natsUrl: nats.url, redisUrl: redis.url, logger });
  const ownBlocks = (CONVERSATIONS * HISTORY_TOKENS) / BLOCK_TOKENS;
  await until("the workers", () => client.workerCount === WORKERS);
  await until(
    "their blocks",
    async () => (await redisCommand<number>(redis.url, "HLEN", BLOCKS)) >= ownBlocks + WORKERS,
  );
  const memory = ((await redisUsage(redis.url)).memory - empty.memory) / WORKERS;
  const blocks = CACHE_TOKENS / BLOCK_TOKENS;
  console.log(`Redis memory: ${Math.round(memory / 1000)} kB for each worker of ${blocks} blocks`);
  await reportTraffic("idle", redis.url, () => sleep(IDLE_MS));
  await timeRouting(client, 0, WARM_UP_REQUESTS);
  await reportTraffic("under load", redis.url, () => timeRouting(client, WARM_UP_REQUESTS, REQUESTS).then(console.log));
  await client.close();
  await rig.stop();
}

await (process.argv[2] === "workers" ? simulateWorkers() : measure());
