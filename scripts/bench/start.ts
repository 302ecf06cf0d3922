/**
 * Measures how soon `slipstream serve` is ready, and its memory and CPU time at rest. Run it on Linux, after
 * `npm run setup`, with `npx tsx scripts/bench/start.ts MODEL [FLAG...]`.
 */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { cpuMs } from "../shared/cpu-time.ts";
import { FREE_PORTS, type Role, startRole } from "../shared/role.ts";

const STARTS = 5;
const REST_MS = 20_000;

function residentMegabytes(pid: number | undefined): number {
  const kibibytes = Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
  return Math.round((kibibytes * 1024) / 1e6);
}

function serve(): Promise<Role> {
  return startRole(["serve", ...FREE_PORTS, ...process.argv.slice(2)]);
}

async function complete(url: string): Promise<void> {
  const { data } = (await (await fetch(`${url}/v1/models`)).json()) as { data: { id: string }[] };
  const body = JSON.stringify({ model: data[0]?.id, prompt: "Once upon a time", max_tokens: 252, ignore_eos: true });
  const headers = { "content-type": "application/json" };
  const response = await fetch(`${url}/v1/completions`, { method: "POST", headers, body });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
}

const timesMs: number[] = [];
for (let start = 0; start < STARTS; start++) {
  const beganMs = performance.now();
  const { child: server } = await serve();
  timesMs.push(Math.round(performance.now() - beganMs));
  await server.stop();
}
timesMs.sort((left, right) => left - right);
console.log(`ready in ${timesMs[STARTS >> 1]} ms (the median of ${timesMs.join(", ")})`);

const { child: server, url } = await serve();
console.log(`resident when ready: ${residentMegabytes(server.pid)} MB`);
await complete(url);
console.log(`resident after a request of 256 tokens: ${residentMegabytes(server.pid)} MB`);
const usedMs = cpuMs(server.pid);
await sleep(REST_MS);
const percent = ((cpuMs(server.pid) - usedMs) / REST_MS) * 100;
console.log(`at rest for ${REST_MS / 1000} s: ${percent.toFixed(2)}% of a core, ${residentMegabytes(server.pid)} MB`);
await server.stop();
