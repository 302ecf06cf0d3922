/**
 * Measures the pause in a stream whose worker is killed, frozen or told to drain, with a second worker standing by.
 * Run it after `npm run setup`, with `npx tsx scripts/bench/resume.ts MODEL [FLAG...]`.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { NATS, startServer } from "@slipstream/cluster/local";
import { FREE_PORTS, startRole } from "../shared/role.ts";
import { Seeded } from "../shared/seeded.ts";
import { timeCompletion } from "../shared/timed-completion.ts";

const ROUNDS = 3;
const PROMPT_TOKENS = 256;
const OUTPUT_TOKENS = 96;
const SETTLE_MS = 100;

const random = new Seeded("resume");
const words = (count: number) => random.integers(count, 1000, 29_999);
const nats = await startServer(NATS);
const env = { SLIPSTREAM_NATS: nats.url };
// In turn, and so to the worker that has waited longest: the one that did not take the last stream.
const gateway = await startRole(["gateway", ...FREE_PORTS, "--routing", "round-robin"], { env });
const startWorker = () => startRole(["worker", "--port", "0", "--draft", "off", ...process.argv.slice(2)], { env });
const survivor = await startWorker();
await sleep(SETTLE_MS);
for (let round = 0; round < ROUNDS; round++) await timeCompletion(gateway.url, words(PROMPT_TOKENS), 1);

for (const signal of ["SIGKILL", "SIGSTOP", "SIGTERM"] as const) {
  const pausesMs = [];
  for (let round = 0; round < ROUNDS; round++) {
    const victim = await startWorker();
    await sleep(SETTLE_MS + random.integer(0, 400));
    const { arrivalsMs } = await timeCompletion(gateway.url, words(PROMPT_TOKENS), OUTPUT_TOKENS, (count) => {
      if (count === OUTPUT_TOKENS / 2) victim.child.signal(signal);
    });
    pausesMs.push(Math.round(Math.max(...arrivalsMs.slice(1).map((ms, index) => ms - (arrivalsMs[index] as number)))));
    victim.child.signal("SIGKILL");
  }
  console.log(`${signal}: pauses of ${pausesMs.join(", ")} ms`);
}
await Promise.all([gateway, survivor, nats].map(({ child }) => child.stop()));
