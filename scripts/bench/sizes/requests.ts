/** Requests that are large in one respect each. */

import { join } from "node:path";
import type { Ask } from "@slipstream/gateway/testing";
import { median } from "@slipstream/protocol";
import { type Files, writeFolder } from "../../shared/folders.ts";
import { forgetPeak, peakMegabytes } from "../../shared/process-usage.ts";
import { startRole } from "../../shared/role.ts";
import { Seeded } from "../../shared/seeded.ts";
import { INTERFACES, type Interface, Interfaces } from "./interfaces.ts";
import { tinyChatModel, tinyModelOf } from "./models.ts";

const ROUNDS = 3;
/** Each is one token of the chat model's. */
const WORDS = "the of and to in is that for it with as on was by at from this are or an be not we you".split(" ");
const PENALTIES = { repetition_penalty: 1.1, frequency_penalty: 0.5, presence_penalty: 0.5 };

export interface RequestJob {
  readonly title: string;
  readonly usualSize: number;
  /** `words` gives new text each time, so that nothing is cached. */
  ask(size: number, words: (count: number) => string): Ask;
  model?(size: number): Files;
}

export const REQUEST_JOBS: readonly RequestJob[] = [
  { title: "prompt tokens", usualSize: 10_000, ask: (size, words) => ({ prompt: words(size), max_tokens: 1 }) },
  {
    title: "messages of 30 tokens",
    usualSize: 100,
    ask: (size, words) => ({
      messages: Array.from({ length: size }, (_, turn) => ({
        role: turn % 2 ? "assistant" : "user",
        content: words(30),
      })),
      max_tokens: 1,
    }),
  },
  {
    title: "echoed tokens, with 5 alternatives",
    usualSize: 200,
    ask: (size, words) => ({ prompt: words(size), echo: true, top_logprobs: 5, max_tokens: 1 }),
  },
  { title: "output tokens", usualSize: 200, ask: (size, words) => ({ prompt: words(16), max_tokens: size }) },
  {
    title: "output tokens with penalties, after ten times as many",
    usualSize: 200,
    ask: (size, words) => ({ prompt: words(10 * size), max_tokens: size, ...PENALTIES }),
  },
  {
    title: "`n`, of 100 tokens after 2,000",
    usualSize: 2,
    ask: (n, words) => ({ prompt: words(2000), n, max_tokens: 100 }),
  },
  {
    title: "prompts of 100 tokens, in one request",
    usualSize: 12,
    ask: (length, words) => ({ prompt: Array.from({ length }, () => words(100)), max_tokens: 4 }),
  },
  {
    title: "top log-probabilities, of 200 tokens",
    usualSize: 2,
    ask: (size, words) => ({ prompt: words(16), top_logprobs: size, max_tokens: 200 }),
  },
  {
    title: "stop strings, over 200 tokens",
    usualSize: 6,
    ask: (size, words) => ({
      prompt: words(16),
      max_tokens: 200,
      stop: Array.from({ length: size }, () => ` ${words(8)}`),
    }),
  },
  {
    title: "vocabulary, for 100 tokens with `top_p`, penalties and 5 alternatives",
    usualSize: 26_000,
    ask: (_, words) => ({ prompt: words(16), max_tokens: 100, top_p: 0.9, top_logprobs: 5, ...PENALTIES }),
    model: tinyModelOf,
  },
];

export interface Setting {
  readonly folder: string;
  readonly onCluster: boolean;
}

export interface RequestFigures {
  readonly timesMs: Partial<Record<Interface, number>>;
  /** The server's peak above its rest. */
  readonly megabytes: number;
}

/** On a server of its own, so that no other job's memory counts. */
export async function measureRequests(job: RequestJob, size: number, setting: Setting): Promise<RequestFigures> {
  const { folder, onCluster } = setting;
  const model = writeFolder(join(folder, "tiny"), job.model?.(size) ?? (await tinyChatModel()));
  const flags = ["--random-weights", "--threads", "1"];
  const command = onCluster ? ["cluster", "--workers", "1"] : ["serve"];
  const server = await startRole([...command, model, ...flags], { env: { XDG_DATA_HOME: folder } });
  // Only the cluster has a Redis to keep batches in.
  const batchFlags = onCluster ? ["--url", server.url] : ["--model", model, ...flags];
  const interfaces = new Interfaces({ url: server.url, grpcAddress: server.grpcAddress, folder, batchFlags });
  const random = new Seeded(job.title, size);
  const words = (count: number) => random.text(WORDS, count);
  for (const way of ["HTTP stream", "gRPC stream", "KServe stream"] as const)
    await interfaces.send(way, { prompt: "warm", max_tokens: 16 });
  forgetPeak(server.child.pid);
  const restMegabytes = peakMegabytes(server.child.pid);

  const timesMs: RequestFigures["timesMs"] = {};
  for (const way of INTERFACES) {
    const rounds = [];
    for (let round = 0; round < ROUNDS; round++) {
      const ask = job.ask(size, words);
      const startMs = performance.now();
      const sending = interfaces.send(way, ask);
      if (sending === undefined) break;
      await sending;
      rounds.push(performance.now() - startMs);
    }
    if (rounds.length > 0) timesMs[way] = median(rounds);
  }
  const megabytes = peakMegabytes(server.child.pid) - restMegabytes;
  interfaces.close();
  await server.child.stop();
  return { timesMs, megabytes };
}
