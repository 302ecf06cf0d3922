/**
 * Keeps a cluster of real processes under a light load with every kind of ending, and reports their memory. Run it on
 * Linux, after `npm run setup`, with `npx tsx scripts/check/soak.ts [MINUTES]`. It fails if memory grows or work is left.
 */
import { once } from "node:events";
import { Agent, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { scratchFolder, writeFolder } from "../shared/folders.ts";
import { TINY_MODEL } from "../shared/models.ts";
import { connectGrpc, count, NARROW, openStream, post, readStream } from "../shared/raw-clients.ts";
import { Rig } from "../shared/rig.ts";
import { scrape, untilServing } from "../shared/role.ts";

const MINUTES = Number(process.argv[2] ?? 20);
const REQUESTS_PER_SECOND = 60;
/** Between the second and the last quarter of the run. The first is for heaps and caches to fill. */
const ALLOWED_GROWTH = 1.05;
const WORD_CACHE_REQUESTS = 1000;
const KEYS = ["first-tenant-key-0000", "second-tenant-key-000"];

if (!(MINUTES >= 4)) throw new Error("a soak takes at least 4 minutes");
const folder = writeFolder(scratchFolder(), { keys: KEYS.map((key, index) => `tenant-${index} ${key}\n`).join("") });
const collector = createServer((request, response) => request.resume().on("end", () => response.end()));
await once(collector.listen(0, "127.0.0.1").unref(), "listening");
const env = {
  OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(collector.address() as AddressInfo).port}`,
  // A collection on request, since only what survives one shows a leak.
  NODE_OPTIONS: "--expose-gc --import=data:text/javascript,process.on('SIGUSR2',()=>gc())",
};

const rig = new Rig();
await Promise.all([rig.addNats(), rig.addRedis()]);
const workerFlags = ["--threads", "1", "--kv-cache-tokens", "4096", "--max-slots", "4", "--max-waiting", "4"];
const startWorker = () => rig.addRole(["worker", TINY_MODEL, ...workerFlags], { env });
const workers = [await startWorker(), await startWorker()];
const gateway = await rig.addRole(["gateway", "--api-keys-file", join(folder, "keys"), "--stall-timeout", "2"], {
  env,
});
await untilServing(gateway, KEYS[0]);

const { grpcAddress } = gateway;
const { random } = Math;
const agent = new Agent({ keepAlive: true });
let session = connectGrpc(grpcAddress);
function grpcSession() {
  if (session.destroyed || session.closed) session = connectGrpc(grpcAddress);
  return session;
}
const tenant = () => ({ authorization: `Bearer ${KEYS[Math.floor(random() * KEYS.length)]}` });
const text = () => `${"A shared opening. ".repeat(10)}${random()} ${"More. ".repeat(random() * 20)}`;
const grpcFields = (maxTokens: number) => ({ prompts: [{ text: text() }], parameters: { maxTokens, ignoreEos: true } });
function complete(changes: object, headers = {}) {
  const body = { prompt: text(), max_tokens: 16, ignore_eos: true, ...changes };
  return post(`${gateway.url}/v1/completions`, body, agent, { ...tenant(), ...headers });
}

async function leave(): Promise<string> {
  const { call, ended } = complete({ stream: true, max_tokens: 500 });
  await sleep(random() * 15);
  call.destroy();
  return ended;
}

async function stall(): Promise<string> {
  const narrow = connectGrpc(grpcAddress, NARROW);
  const stream = openStream(narrow, grpcFields(700), tenant());
  await sleep(random() * 4000);
  return readStream(stream).finally(() => narrow.close());
}

/** Each with how often it is drawn. */
const KINDS: [string, number, () => Promise<string>][] = [
  ["stream", 40, () => complete({ stream: true }).ended],
  ["whole", 20, () => complete({ n: 2, logprobs: 2 }).ended],
  ["gRPC", 20, () => readStream(openStream(grpcSession(), grpcFields(16), tenant()))],
  ["leaves", 6, leave],
  ["deadline", 4, () => complete({ max_tokens: 500 }, { "x-request-timeout-ms": "10" }).ended],
  ["invalid", 4, () => complete({ top_p: 2 }).ended],
  ["wrong key", 4, () => complete({}, { authorization: "Bearer wrong" }).ended],
  ["too many", 1, () => complete({ n: 32 }).ended],
  ["stalls", 1, stall],
];
const draws = KINDS.flatMap((kind) => Array.from({ length: kind[1] }, () => kind));
const endings: Record<string, number> = {};
const pending = new Set<Promise<unknown>>();

async function offer(seconds: number): Promise<void> {
  for (let sent = 0; sent < seconds * REQUESTS_PER_SECOND; sent++) {
    const [name, , send] = draws[Math.floor(random() * draws.length)] as (typeof KINDS)[number];
    const request = send().then((ending) => count(endings, `${name}: ${ending}`));
    pending.add(request);
    void request.finally(() => pending.delete(request));
    await sleep(1000 / REQUESTS_PER_SECOND);
  }
}

/** Once a minute, with no request open and after a collection. */
async function megabytes(): Promise<Record<string, number>> {
  await Promise.all(pending);
  const found: Record<string, number> = {};
  for (const [index, role] of [gateway, ...workers].entries()) {
    const name = index === 0 ? "gateway" : `worker ${index}`;
    role.child.signal("SIGUSR2");
    await sleep(200);
    found[`${name} resident`] = Math.round((await scrape(role, "process_memory_usage")) / 1e5) / 10;
    found[`${name} heap`] = Math.round((await scrape(role, "v8js_memory_heap_used")) / 1e5) / 10;
  }
  return found;
}

/** The tokenizer remembers 10,000 words on each of its threads. One new word a request would take minutes to fill that. */
async function fillWordCaches(): Promise<void> {
  for (let sent = 0; sent < WORD_CACHE_REQUESTS; sent++) {
    const prompt = Array.from({ length: 100 }, random).join(" ");
    await post(`${gateway.url}/tokenize`, { prompt }, agent, tenant()).ended;
  }
}

await fillWordCaches();
const minutes: Record<string, number>[] = [];
const startMs = performance.now();
for (let minute = 1; minute <= MINUTES; minute++) {
  do await offer(1);
  while (performance.now() < startMs + minute * 60_000);
  minutes.push(await megabytes());
  const requests = Object.values(endings).reduce((sum, ended) => sum + ended);
  console.log(`minute ${minute}, ${requests} requests, MB:`, JSON.stringify(minutes.at(-1)));
}

const left = [await scrape(gateway, "slipstream_requests_open")];
for (const worker of workers) left.push(await scrape(worker, "slipstream_kv_cache_usage"));
const quarter = (index: number, name: string) =>
  Math.min(...minutes.slice((index * MINUTES) / 4, ((index + 1) * MINUTES) / 4).map((minute) => minute[name] ?? 0));
const growth = Object.keys(minutes[0] ?? {}).map((name) => ({
  name,
  second: quarter(1, name),
  last: quarter(3, name),
}));
console.table(endings);
console.table(growth);
console.log(`left open at the gateway, and of each worker's cache: ${left.join(", ")}`);
if (left.some(Boolean) || growth.some(({ second, last }) => last > second * ALLOWED_GROWTH)) process.exitCode = 1;
session.close();
agent.destroy();
await rig.stop();
