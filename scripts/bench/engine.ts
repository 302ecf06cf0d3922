/**
 * Times the engine with no gateway. `npx tsx scripts/bench/engine.ts` measures its TypeScript, over a runner that costs
 * nothing. With `MODEL [TARGET_STEP_MS]` it measures the device's idle share, and the gaps that a long prompt causes.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_LIMITS, type Engine, startEngine } from "@slipstream/engine";
import { chooseDevice } from "@slipstream/kernels";
import { resolveModel } from "@slipstream/model";
import { percentile } from "@slipstream/protocol";
import { lookupDrafter } from "../../packages/engine/src/draft/lookup-drafter.ts";
import { FreeRunner } from "../../packages/engine/src/testing/free-runner.ts";
import { complete, requestOf, tokensOf } from "../../packages/engine/src/testing/requests.ts";
import { engineOver } from "../../packages/engine/src/testing/toy-engine.ts";

const FREE_CASES = [
  { streams: 1, requests: 20, promptTokens: 64, maxTokens: 1000 },
  { streams: 256, requests: 1, promptTokens: 1000, maxTokens: 1000 },
  { streams: 2048, requests: 1, promptTokens: 1000, maxTokens: 1000 },
  { streams: 2048, requests: 6, promptTokens: 128, maxTokens: 128 },
];
let lastSeed = 0;

function freshRequest(promptTokens: number, maxTokens: number) {
  return requestOf(tokensOf(++lastSeed, promptTokens), { maxTokens });
}

async function timeTypeScript(
  { streams, requests, promptTokens, maxTokens }: (typeof FREE_CASES)[number],
  lookup: boolean,
) {
  const drafters = lookup ? { instant: lookupDrafter } : undefined;
  const engine = engineOver(new FreeRunner([Infinity]), { ...DEFAULT_LIMITS.cuda, blocks: 140_000, drafters });
  const clients = Array.from({ length: streams }, () =>
    Array.from({ length: requests }, () => freshRequest(promptTokens, maxTokens)),
  );
  const started = performance.now();
  await Promise.all(
    clients.map(async (client) => {
      const { signal } = new AbortController();
      for (const request of client) for await (const _ of engine.generate(request, signal));
    }),
  );
  const us = 1000 * (performance.now() - started);
  const perToken = us / (streams * requests * maxTokens);
  return `${streams} streams, ${promptTokens} in and ${maxTokens} out, lookup ${lookup ? "on" : "off"}: ${(us / engine.load().steps).toFixed(0)} µs a step, ${perToken.toFixed(2)} µs an output token`;
}

async function idleShare(engine: Engine, streams: number): Promise<string> {
  const before = engine.load();
  await Promise.all(Array.from({ length: streams }, () => complete(engine, freshRequest(16, 128))));
  const [idleMs, busyMs] = [engine.load().idleMs - before.idleMs, engine.load().busyMs - before.busyMs];
  return `${streams} streams: the device stood idle for ${((100 * idleMs) / (idleMs + busyMs)).toFixed(2)}% of the time`;
}

async function gapsDuringLongPrompt(engine: Engine, streams: number): Promise<string> {
  const gapsMs: number[] = [];
  let phase: "before" | "during" | "after" = "before";
  const readers = Array.from({ length: streams }, async () => {
    let last = performance.now();
    for await (const _ of engine.generate(freshRequest(32, 2000), new AbortController().signal)) {
      if (phase === "after") return;
      if (phase === "during") gapsMs.push(performance.now() - last);
      last = performance.now();
    }
  });
  await sleep(1000);
  phase = "during";
  const started = performance.now();
  await complete(engine, freshRequest(4000, 1));
  const prefill = `${streams} streams: a 4,000-token prompt took ${(performance.now() - started).toFixed(0)} ms`;
  phase = "after";
  await Promise.all(readers);
  const [p50, p99] = [0.5, 0.99].map((share) => percentile(gapsMs, share).toFixed(1));
  return streams === 0
    ? prefill
    : `${prefill}; gaps p50 ${p50} ms, p99 ${p99} ms, target ${engine.info.targetStepMs} ms`;
}

const [model, target] = process.argv.slice(2);
if (model === undefined) {
  for (const freeCase of FREE_CASES)
    for (const lookup of [false, true]) console.log(await timeTypeScript(freeCase, lookup));
} else {
  const folder = await resolveModel(model, { weights: true });
  const targetStepMs = target === undefined ? undefined : Number(target);
  const engine = await startEngine({
    folder,
    name: "model",
    device: chooseDevice("auto").device,
    targetStepMs,
    draft: "off",
  });
  for (const streams of [4, 16, 0]) console.log(await gapsDuringLongPrompt(engine, streams));
  for (const streams of [1, 64]) console.log(await idleShare(engine, streams));
  engine.close();
}
