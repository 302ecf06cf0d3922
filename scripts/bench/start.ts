/**
 * Measures how soon `slipstream serve` is ready, and its memory and CPU time at rest. Run it on Linux, after
 * `npm run setup`, with `npx tsx scripts/bench/start.ts MODEL [FLAG...]`.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { median } from "@slipstream/protocol";
import { clientOf } from "../shared/api-client.ts";
import { cpuMs, residentMegabytes } from "../shared/process-usage.ts";
import { startRole } from "../shared/role.ts";

const STARTS = 5;
const REST_MS = 20_000;

const serve = () => startRole(["serve", ...process.argv.slice(2)]);

const timesMs: number[] = [];
for (let start = 0; start < STARTS; start++) {
  const beganMs = performance.now();
  const { child: server } = await serve();
  timesMs.push(Math.round(performance.now() - beganMs));
  await server.stop();
}
timesMs.sort((left, right) => left - right);
console.log(`ready in ${median(timesMs)} ms (the median of ${timesMs.join(", ")})`);

const { child: server, url } = await serve();
const resident = () => Math.round(residentMegabytes(server.pid));
console.log(`resident when ready: ${resident()} MB`);
const body = { prompt: "Once upon a time", max_tokens: 252, ignore_eos: true };
await clientOf(url).post("/completions", { body });
console.log(`resident after a request of 256 tokens: ${resident()} MB`);
const usedMs = cpuMs(server.pid);
await sleep(REST_MS);
const percent = ((cpuMs(server.pid) - usedMs) / REST_MS) * 100;
console.log(`at rest for ${REST_MS / 1000} s: ${percent.toFixed(2)}% of a core, ${resident()} MB`);
await server.stop();
