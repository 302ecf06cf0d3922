import { setTimeout as sleep } from "node:timers/promises";
import { percentile } from "@slipstream/protocol";
import { clientOf } from "../../shared/api-client.ts";
import { CHAT_MODEL } from "../../shared/models.ts";
import { type Role, scrape } from "../../shared/role.ts";
import { Seeded } from "../../shared/seeded.ts";
import { timeCompletion } from "../../shared/timed-completion.ts";
import { BUSY_SECONDS, fileOf, startBatchRig, submit, untilBatch } from "./batches.ts";

const OUTPUT_TOKENS = 4;

/** One client, which pauses for up to `pauseMs` between requests, and so arrives at any point of a step. */
async function chat(server: Role, requests: number, pauseMs: number): Promise<string> {
  const random = new Seeded("chat", pauseMs);
  const [firstMs, laterMs]: [number[], number[]] = [[], []];
  const [startMs, busySeconds] = [performance.now(), await scrape(server, BUSY_SECONDS)];
  for (let count = 0; count < requests; count++) {
    await sleep(random.integer(0, pauseMs));
    const { arrivalsMs } = await timeCompletion(server.url, random.integers(32, 100, 40_000), OUTPUT_TOKENS);
    firstMs.push(arrivalsMs[0] as number);
    laterMs.push(((arrivalsMs.at(-1) as number) - (arrivalsMs[0] as number)) / (OUTPUT_TOKENS - 1));
  }
  const busyMs = 1000 * ((await scrape(server, BUSY_SECONDS)) - busySeconds);
  const [median, p99, most] = [0.5, 0.99, 1].map((share) => percentile(firstMs, share).toFixed(0));
  const busy = `the device was busy ${((100 * busyMs) / (performance.now() - startMs)).toFixed(1)}% of the time`;
  return `first token: median ${median} ms, p99 ${p99} ms, most ${most} ms; ${percentile(laterMs, 0.5).toFixed(1)} ms a later token; ${busy}`;
}

export async function measureLatency(requests: number): Promise<void> {
  const { rig } = await startBatchRig();
  const server = await rig.addRole(["serve", CHAT_MODEL]);
  const client = clientOf(server.url);
  await chat(server, 5, 0);
  console.log(`alone: ${await chat(server, requests, 10)}`);
  const random = new Seeded("rows");
  const bodies = Array.from({ length: 2000 }, () => ({
    prompt: random.integers(random.integer(16, 512), 100, 40_000),
    ...{ max_tokens: random.integer(8, 64), ignore_eos: true },
  }));
  const id = await submit(client, fileOf(bodies));
  await untilBatch(client, id, ({ status }) => status === "in_progress");
  await sleep(2000);
  console.log(`beside a batch: ${await chat(server, requests, 300)}`);
  await rig.stop();
}
