import { createWriteStream, openAsBlob, readFileSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { NATS, startServer } from "@slipstream/cluster/local";
import { readTextFiles, resolveModel } from "@slipstream/model";
import { percentile } from "@slipstream/protocol";
import { startWorker } from "@slipstream/worker";
import { FreeEngine } from "@slipstream/worker/testing";
import type OpenAI from "openai";
import { cpuMs } from "../../shared/cpu-time.ts";
import { redisCommand } from "../../shared/redis-command.ts";
import { untilServing } from "../../shared/rig.ts";
import { Seeded } from "../../shared/seeded.ts";
import { MODEL, secondsOf, submit, until, withBench } from "./rig.ts";

const ROW_BYTES = 4000;
const STEP_MS = 5;
const logger = { info() {}, warn() {} };

/** Chats of English text, 100 to a document. */
function* linesOf(rows: number): Generator<string> {
  const words = readFileSync(new URL("../../reference/passage.txt", import.meta.url), "utf8").match(/[a-z]+/g) ?? [];
  const random = new Seeded("size");
  const textOf = () =>
    random
      .integers(1000, 0, words.length - 1)
      .map((word) => words[word])
      .join(" ");
  const texts = Array.from({ length: 500 }, textOf);
  for (let row = 0; row < rows; row++) {
    const [document, question] = [texts[(row % Math.ceil(rows / 100)) % texts.length], texts[row % 499]];
    const content = `${document?.slice(0, ROW_BYTES / 2)} ${row} ${question}`;
    const line = (length: number) =>
      `${JSON.stringify({ custom_id: `row-${row}`, body: { messages: [{ role: "user", content: content.slice(0, length) }], max_tokens: 2 } })}\n`;
    yield line(ROW_BYTES - line(0).length);
  }
}

function residentMb(pid: number | undefined, field: "VmRSS" | "VmHWM"): number {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1.024e-3;
}

/** Keeps a stream open, and notes the time between its tokens. */
async function watchStream(client: OpenAI, gapsMs: number[], signal: AbortSignal): Promise<void> {
  const body = { model: "", prompt: [1], max_tokens: 1_000_000, stream: true as const };
  let lastMs: number | undefined;
  for await (const _ of await client.completions.create(body, { signal })) {
    if (lastMs !== undefined) gapsMs.push(performance.now() - lastMs);
    lastMs = performance.now();
  }
}

/** The worker computes nothing, so that the gateway and Redis are all that is timed. */
export function measureSize(rows: number): Promise<void> {
  return withBench(async ({ folder, redisUrl, start }) => {
    const path = join(folder, "in.jsonl");
    await pipeline(linesOf(rows), createWriteStream(path));
    const nats = await startServer(NATS);
    const textFiles = await readTextFiles(await resolveModel(MODEL, { weights: false }));
    const worker = await startWorker({
      engine: new FreeEngine({ textFiles, stepMs: STEP_MS }),
      natsUrl: nats.url,
      logger,
    });
    const { client, ...gateway } = await start("gateway", "--nats", nats.url);
    await untilServing(gateway);
    await client.completions.create({ model: "", prompt: "Load the tokenizer.", max_tokens: 200 });
    const [gapsMs, watching] = [[] as number[], new AbortController()];
    const watched = watchStream(client, gapsMs, watching.signal);
    const beforeMb = residentMb(gateway.child.pid, "VmRSS");

    async function phase(name: string, work: () => Promise<unknown>): Promise<void> {
      const cpuBeforeMs = cpuMs(gateway.child.pid);
      const seconds = await secondsOf(work);
      const gaps = gapsMs.splice(0);
      const cpu = `${((cpuMs(gateway.child.pid) - cpuBeforeMs) / 1000).toFixed(1)} s of the gateway's CPU`;
      const memory = `its peak is ${(residentMb(gateway.child.pid, "VmHWM") - beforeMb).toFixed(0)} MB up`;
      const stalls = `a stream's gaps: p99 ${percentile(gaps, 0.99).toFixed(0)} ms, most ${percentile(gaps, 1).toFixed(0)} ms`;
      console.log(`${name}: ${seconds.toFixed(1)} s, ${cpu}; ${memory}; ${stalls}`);
    }
    let [id, output] = ["", ""];
    await phase("upload", async () => {
      id = await submit(client, new File([await openAsBlob(path)], "in.jsonl"));
    });
    await phase("plan", () => until(client, id, ({ status }) => status !== "validating"));
    await phase("run", async () => {
      output = (await until(client, id, ({ status }) => status === "completed")).output_file_id as string;
    });
    await phase("download", async () => (await client.files.content(output)).body?.pipeTo(new WritableStream()));
    const peak = /used_memory_peak:(\d+)/.exec(await redisCommand(redisUrl, "INFO", "memory"))?.[1];
    console.log(`${rows} rows, ${(rows * ROW_BYTES) / 1e6} MB; Redis peaked at ${(Number(peak) / 1e6).toFixed(0)} MB`);
    watching.abort();
    await Promise.all([watched, worker.close()]);
    await nats.child.stop();
  });
}
