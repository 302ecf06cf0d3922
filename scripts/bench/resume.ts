/**
 * Measures the pause in a stream whose worker is killed, frozen or told to drain, with a second worker standing by.
 * Run it after `npm run setup`, with `npx tsx scripts/bench/resume.ts MODEL [FLAG...]`.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { Rig } from "../shared/rig.ts";
import { untilServing } from "../shared/role.ts";
import { Seeded } from "../shared/seeded.ts";
import { atToken, longestGapMs, timeCompletion } from "../shared/timed-completion.ts";

const ROUNDS = 3;
const PROMPT_TOKENS = 256;
const OUTPUT_TOKENS = 96;
const SETTLE_MS = 100;

const random = new Seeded("resume");
const words = (count: number) => random.integers(count, 1000, 29_999);
// The workers keep their usual time to drain.
const rig = new Rig({});
await rig.addNats();
// In turn, and so to the worker that has waited longest: the one that did not take the last stream.
const gateway = await rig.addRole(["gateway", "--routing", "round-robin"]);
const startWorker = () => rig.addRole(["worker", "--draft", "off", ...process.argv.slice(2)]);
await startWorker();
await untilServing(gateway);
for (let round = 0; round < ROUNDS; round++) await timeCompletion(gateway.url, words(PROMPT_TOKENS), 1);

for (const signal of ["SIGKILL", "SIGSTOP", "SIGTERM"] as const) {
  const pausesMs = [];
  for (let round = 0; round < ROUNDS; round++) {
    const victim = await startWorker();
    await sleep(SETTLE_MS + random.integer(0, 400));
    const fault = atToken(OUTPUT_TOKENS / 2, () => victim.child.signal(signal));
    pausesMs.push(longestGapMs(await timeCompletion(gateway.url, words(PROMPT_TOKENS), OUTPUT_TOKENS, fault)));
    victim.child.signal("SIGKILL");
  }
  console.log(`${signal}: pauses of ${pausesMs.join(", ")} ms`);
}
await rig.stop();
