/**
 * Measures goodput at capacity, and then at ten times that beside 100 readers that have stalled. The cluster is real,
 * with one worker on a core of its own and a small model of random weights. Run it on Linux, after `npm run setup`,
 * with `npx tsx scripts/bench/overload.ts [SECONDS]`.
 */

import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { percentile } from "@slipstream/protocol";
import { reshaped, TINY_MODEL } from "../shared/models.ts";
import { cpuMs, onCore, pin } from "../shared/process-usage.ts";
import { connectGrpc, count, NARROW, openStream, post, readStream } from "../shared/raw-clients.ts";
import { Rig } from "../shared/rig.ts";
import { scrape, untilServing } from "../shared/role.ts";

const OVERLOAD_SECONDS = Number(process.argv[2] ?? 60);
const PEAK_SECONDS = 10;
const SETTLE_SECONDS = 3;
const SHAPE = { hidden_size: 384, intermediate_size: 1024, num_hidden_layers: 4, head_dim: 64 };
const SLOTS = 32;
const OUTPUT_TOKENS = 256;
/** An answer is good if it is whole and in time. Clients state this deadline. */
const DEADLINE_MS = 5000;
const STALLED_READERS = 100;

pin(process.pid, 1);
const rig = new Rig();
await Promise.all([rig.addNats(), rig.addRedis()]);
const folder = await reshaped(TINY_MODEL, SHAPE);
const workerFlags = [folder, "--random-weights", "--threads", "1", "--max-slots", String(SLOTS), "--draft", "off"];
const worker = await rig.addRole(["worker", ...workerFlags], { wrapper: onCore(0) });
const gateway = await rig.addRole(["gateway", "--stall-timeout", "600"]);
await untilServing(gateway);
const agent = new Agent({ keepAlive: true });

interface Outcome {
  readonly ending: string;
  readonly endMs: number;
  readonly tookMs: number;
}

async function ask(): Promise<Outcome> {
  const startMs = performance.now();
  const body = {
    prompt: `${Math.random()} ${Math.random()}`,
    max_tokens: OUTPUT_TOKENS,
    ignore_eos: true,
    stream: true,
  };
  const headers = { "x-request-timeout-ms": String(DEADLINE_MS) };
  const ending = await post(`${gateway.url}/v1/completions`, body, agent, headers).ended;
  const endMs = performance.now();
  return { ending: ending === "ok" && endMs - startMs > DEADLINE_MS ? "late" : ending, endMs, tookMs: endMs - startMs };
}

/** Good answers a second. Counting from the first to the last in the time keeps waves of answers from skewing it. */
function goodRate(outcomes: readonly Outcome[], fromMs: number, toMs: number): number {
  const times = outcomes.filter(({ ending, endMs }) => ending === "ok" && endMs >= fromMs && endMs <= toMs);
  const waves = Math.floor((times.length - 1) / SLOTS);
  return (waves * SLOTS * 1000) / ((times[waves * SLOTS]?.endMs ?? 0) - (times[0]?.endMs ?? 0));
}

/** Two clients a slot, each with one request at a time: the device is always full, and nothing is refused. */
async function measurePeak(): Promise<number> {
  const fromMs = performance.now() + SETTLE_SECONDS * 1000;
  const toMs = fromMs + PEAK_SECONDS * 1000;
  const outcomes: Outcome[] = [];
  const client = async () => {
    while (performance.now() < toMs) outcomes.push(await ask());
  };
  await Promise.all(Array.from({ length: 2 * SLOTS }, client));
  return goodRate(outcomes, fromMs, toMs);
}

/** Resolves once the worker has let go of them all. */
async function stallReaders() {
  const session = connectGrpc(gateway.grpcAddress, NARROW);
  const fields = { prompts: [{ text: "Hello" }], parameters: { maxTokens: 1000, ignoreEos: true } };
  const streams = Array.from({ length: STALLED_READERS }, () => openStream(session, fields));
  do await sleep(500);
  while ((await scrape(worker, "slipstream_requests_running")) > 0);
  return { session, streams };
}

async function overload(perSecond: number): Promise<void> {
  const outcomes: Outcome[] = [];
  const pending: Promise<unknown>[] = [];
  const startMs = performance.now();
  const startCpuMs = cpuMs(gateway.child.pid);
  const randomGapMs = () => (-Math.log(Math.random()) * 1000) / perSecond;
  for (let nextMs = startMs; nextMs < startMs + OVERLOAD_SECONDS * 1000; nextMs += randomGapMs()) {
    if (nextMs > performance.now()) await sleep(nextMs - performance.now());
    pending.push(ask().then((outcome) => outcomes.push(outcome)));
  }
  const endMs = performance.now();
  const gatewayShare = (cpuMs(gateway.child.pid) - startCpuMs) / (endMs - startMs);
  await Promise.all(pending);
  const endings = {};
  for (const { ending } of outcomes) count(endings, ending);
  const refusalsMs = outcomes.flatMap(({ ending, tookMs }) => (ending === "429" ? tookMs : []));
  const [median, p99] = [0.5, 0.99].map((share) => percentile(refusalsMs, share).toFixed(1));
  const rate = goodRate(outcomes, startMs, endMs);
  console.log(`offered ${Math.round((outcomes.length * 1000) / (endMs - startMs))} requests a second:`, endings);
  console.log(
    `goodput ${Math.round(rate * OUTPUT_TOKENS)} tokens a second, ${Math.round((rate * 100) / peak)}% of the peak`,
  );
  console.log(
    `a 429 took ${median} ms at the median and ${p99} ms at p99; the gateway used ${Math.round(gatewayShare * 100)}% of a core`,
  );
}

const peak = await measurePeak();
console.log(`peak: ${peak.toFixed(1)} requests and ${Math.round(peak * OUTPUT_TOKENS)} tokens a second`);
const { session, streams } = await stallReaders();
await overload(10 * peak);
console.log(`still stalled: ${await scrape(gateway, "slipstream_requests_open")} streams`);
console.log("read again:", await Promise.all(streams.slice(0, 4).map(readStream)));
session.destroy();
agent.destroy();
await rig.stop();
