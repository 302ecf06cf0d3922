/**
 * `npx tsx scripts/bench/admission.ts` sends long outputs after a run of short ones, to an engine whose cache holds a
 * fifth of them, with their length hidden from admission and then known to it. Its steps are simulated, so the figures
 * do not depend on the machine.
 */
import { DEFAULT_LIMITS } from "@slipstream/engine";
import { FreeRunner } from "../../packages/engine/src/testing/free-runner.ts";
import { complete, requestOf, tokensOf, UNSAMPLED } from "../../packages/engine/src/testing/requests.ts";
import { engineOver } from "../../packages/engine/src/testing/toy-engine.ts";

const [REQUESTS, TOKENS] = [1024, 1000];

for (const [name, stopTokens] of Object.entries({ hidden: UNSAMPLED, known: [] })) {
  const engine = engineOver(new FreeRunner([Infinity]), { ...DEFAULT_LIMITS.cuda, blocks: 13_000 });
  await Promise.all(Array.from({ length: 100 }, () => complete(engine, requestOf([1], { maxTokens: 8 }))));
  const before = engine.load();
  let longestPauseMs = 0;
  async function read(seed: number): Promise<void> {
    const request = requestOf(tokensOf(seed, TOKENS), { maxTokens: TOKENS, stopTokens });
    let lastMs = Infinity;
    for await (const _ of engine.generate(request, new AbortController().signal)) {
      const { busyMs } = engine.load();
      longestPauseMs = Math.max(longestPauseMs, busyMs - lastMs);
      lastMs = busyMs;
    }
  }
  await Promise.all(Array.from({ length: REQUESTS }, (_, seed) => read(seed)));
  const { busyMs, preemptions } = engine.load();
  const seconds = ((busyMs - before.busyMs) / 1000).toFixed(2);
  console.log(
    `${name}: ${seconds} s of steps, ${preemptions} preemptions, longest pause ${longestPauseMs.toFixed(0)} ms`,
  );
}
