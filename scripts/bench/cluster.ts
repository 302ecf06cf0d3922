/**
 * Times the path between a gateway and a worker, in separate processes with a real NATS server and an engine that costs
 * nothing. Run it on Linux with `npx tsx scripts/bench/cluster.ts`.
 */

import { connectCluster } from "@slipstream/cluster";
import type { TokenRequest, TokenService } from "@slipstream/protocol";
import { percentile } from "@slipstream/protocol";
import { startWorker } from "@slipstream/worker";
import { FreeEngine, freeRequest } from "@slipstream/worker/testing";
import { cpuMs } from "../shared/process-usage.ts";
import { logger, Rig } from "../shared/rig.ts";
import { until } from "../shared/until.ts";

/** `stepMs` 0 steps as fast as the worker can. */
const CASES = [
  { streams: 1, tokens: 3000, stepMs: 1 },
  { streams: 2000, tokens: 60, stepMs: 62 },
  { streams: 2000, tokens: 300, stepMs: 0 },
  { streams: 2000, tokens: 100, stepMs: 0, topLogprobs: 5 },
];
const STEP_TIMES_MS = [...new Set(CASES.map(({ stepMs }) => stepMs))];
const ROUND_TRIPS = 2000;

async function countTokens(service: TokenService, request: TokenRequest): Promise<number> {
  let count = 0;
  for await (const { tokens } of service.generate(request, new AbortController().signal)) count += tokens.length;
  return count;
}

async function timeRoundTrips(service: TokenService, promptTokens: number): Promise<void> {
  const request = freeRequest(1, { model: "0", prompt: new Int32Array(promptTokens) });
  const timesMs: number[] = [];
  for (let trip = 0; trip < ROUND_TRIPS; trip++) {
    const startMs = performance.now();
    await countTokens(service, request);
    timesMs.push(performance.now() - startMs);
  }
  const [median, p99] = [0.5, 0.99].map((share) => percentile(timesMs, share).toFixed(2));
  console.log(`a prompt of ${promptTokens} tokens to its first token: median ${median} ms, p99 ${p99} ms`);
}

async function timeStreams(service: TokenService, pids: Record<string, number | undefined>): Promise<void> {
  const rows = [];
  for (const { streams, tokens, stepMs, topLogprobs } of CASES) {
    const request = freeRequest(tokens, { model: String(stepMs), topLogprobs });
    const before = Object.entries(pids).map(([name, pid]) => ({ name, pid, usedMs: cpuMs(pid) }));
    const startMs = performance.now();
    const counts = await Promise.all(Array.from({ length: streams }, () => countTokens(service, request)));
    const total = counts.reduce((sum, count) => sum + count);
    const perSecond = Math.round((total * 1000) / (performance.now() - startMs));
    const costs = before.map(({ name, pid, usedMs }) => [name, Math.round(((cpuMs(pid) - usedMs) * 1e4) / total) / 10]);
    rows.push({ streams, stepMs, topLogprobs, "tokens/s": perSecond, ...Object.fromEntries(costs) });
  }
  console.table(rows);
}

async function measure(): Promise<void> {
  const rig = new Rig();
  const nats = await rig.addNats();
  const worker = rig.addSimulatedWorkers();
  const client = await connectCluster({ natsUrl: nats.url, logger });
  await until("the workers", () => client.workerCount === STEP_TIMES_MS.length);
  for (const promptTokens of [100, 10_000]) await timeRoundTrips(client, promptTokens);
  await timeStreams(client, { "gateway µs": process.pid, "NATS µs": nats.child.pid, "worker µs": worker.pid });
  await client.close();
  await rig.stop();
}

async function simulateWorkers(): Promise<void> {
  const natsUrl = process.env.SLIPSTREAM_NATS as string;
  const engines = STEP_TIMES_MS.map((stepMs) => new FreeEngine({ name: String(stepMs), stepMs }));
  await Promise.all(engines.map((engine) => startWorker({ engine, natsUrl, logger })));
}

await (process.argv[2] === "workers" ? simulateWorkers() : measure());
