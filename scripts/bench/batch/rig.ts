import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { durableRedis, startServer } from "@slipstream/cluster/local";
import OpenAI from "openai";
import { FREE_PORTS, type Role, startRole } from "../../shared/role.ts";

export const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const BUSY_SECONDS = "slipstream_device_busy_seconds_total";
const POLL_MS = 100;

export interface Bench {
  readonly folder: string;
  readonly redisUrl: string;
  /** Starts a role that has the Redis, and stops it at the end. */
  start(...args: string[]): Promise<Role & { readonly client: OpenAI }>;
}

export async function withBench(measure: (bench: Bench) => Promise<void>): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), "slipstream-bench-"));
  const redis = await startServer(durableRedis(folder));
  const roles: Role[] = [];
  async function start(...args: string[]) {
    const env = { SLIPSTREAM_REDIS: redis.url, SLIPSTREAM_DRAFT: "off", SLIPSTREAM_DRAIN_TIMEOUT: "0" };
    const role = await startRole([...args, ...FREE_PORTS], { env });
    roles.push(role);
    return { ...role, client: new OpenAI({ baseURL: `${role.url}/v1`, apiKey: "unused", maxRetries: 0 }) };
  }
  try {
    await measure({ folder, redisUrl: redis.url, start });
  } finally {
    await Promise.all(roles.map(({ child }) => child.stop()));
    await redis.child.stop();
    await rm(folder, { recursive: true });
  }
}

export function fileOf(bodies: readonly object[]): File {
  return new File([bodies.map((body, custom_id) => `${JSON.stringify({ custom_id, body })}\n`).join("")], "in.jsonl");
}

export async function submit(client: OpenAI, file: File): Promise<string> {
  const { id } = await client.files.create({ file, purpose: "batch" });
  return (await client.batches.create({ input_file_id: id, endpoint: "/v1/completions", completion_window: "24h" })).id;
}

export async function until(client: OpenAI, id: string, isReached: (batch: OpenAI.Batch) => boolean) {
  for (;;) {
    const batch = await client.batches.retrieve(id);
    if (batch.request_counts?.failed) throw new Error("a row failed");
    if (isReached(batch)) return batch;
    await sleep(POLL_MS);
  }
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return (performance.now() - startMs) / 1000;
}
