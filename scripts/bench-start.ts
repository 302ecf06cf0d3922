/**
 * Measures how soon `slipstream serve` is ready, and its memory and CPU time at rest. Run it on Linux, after
 * `npm run setup`, with `npx tsx scripts/bench-start.ts MODEL [FLAG...]`.
 */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Child } from "@slipstream/cluster/local";
import { cpuMs } from "./cpu-time.ts";

const STARTS = 5;
const REST_MS = 20_000;

function residentMegabytes(pid: number | undefined): number {
  const kibibytes = Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
  return Math.round((kibibytes * 1024) / 1e6);
}

/** Resolves when the server prints its address, which it does once it can answer. */
function serve(): Promise<{ server: Child; url: string }> {
  return new Promise((resolve, reject) => {
    const server: Child = new Child({
      command: process.execPath,
      args: ["dist/slipstream.js", "serve", "--port", "0", "--grpc-port", "0", ...process.argv.slice(2)],
      onLine(line) {
        const url = /^ {2}HTTP +(\S+)/.exec(line)?.[1];
        if (url) resolve({ server, url });
        if (line.startsWith("error:")) reject(new Error(line));
      },
    });
  });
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
  const { server } = await serve();
  timesMs.push(Math.round(performance.now() - beganMs));
  await server.stop();
}
timesMs.sort((left, right) => left - right);
console.log(`ready in ${timesMs[STARTS >> 1]} ms (the median of ${timesMs.join(", ")})`);

const { server, url } = await serve();
console.log(`resident when ready: ${residentMegabytes(server.pid)} MB`);
await complete(url);
console.log(`resident after a request of 256 tokens: ${residentMegabytes(server.pid)} MB`);
const usedMs = cpuMs(server.pid);
await sleep(REST_MS);
const percent = ((cpuMs(server.pid) - usedMs) / REST_MS) * 100;
console.log(`at rest for ${REST_MS / 1000} s: ${percent.toFixed(2)}% of a core, ${residentMegabytes(server.pid)} MB`);
await server.stop();
