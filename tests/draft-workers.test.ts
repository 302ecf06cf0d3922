import { NATS, startServer } from "@slipstream/cluster/local";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { clientOf } from "../scripts/shared/api-client.ts";
import { tinyModel } from "./support/reference.ts";
import {
  CHAT_MODEL,
  childrenOf,
  FREE_PORTS,
  metricOf,
  run,
  type Server,
  start,
  survivorsOf,
} from "./support/slipstream-process.ts";

const SMALL = ["--threads", "1", "--kv-cache-tokens", "1024"];
const [MISTRAL, GPT2] = [tinyModel("mistral").path, tinyModel("gpt2").path];
const DIFFERS = /error: the draft model's tokenizer differs from the target's: token \d+ is .* in the target\n$/;

const nats = await startServer(NATS);
const env = { SLIPSTREAM_NATS: nats.url };
afterAll(() => nats.child.stop());

/** Every token with its scores, and how the stream ended. `midway` runs after a few tokens. */
async function story({ httpUrl }: Server, temperature: number, midway?: () => unknown) {
  const stream = await clientOf(httpUrl).completions.create({
    ...{ model: "mine", prompt: "Once upon a time", temperature, seed: 1, max_tokens: 48, logprobs: 2 },
    ...{ stream: true, ignore_eos: true, repetition_penalty: 1.2 },
  });
  const [tokens, scores, reasons] = [[], [], []];
  for await (const { choices } of stream) {
    const [{ logprobs, finish_reason }] = choices;
    if (tokens.length < 8 && tokens.length + logprobs.tokens.length >= 8) await midway?.();
    tokens.push(...logprobs.tokens);
    scores.push(...logprobs.top_logprobs);
    if (finish_reason) reasons.push(finish_reason);
  }
  expect(tokens).toHaveLength(48);
  return { tokens, scores, reasons };
}

const metric = (server: Server, name: string) => metricOf(server, `slipstream_${name}`);

describe("a worker with draft workers", () => {
  let gateway: Server;
  let worker: Server;
  const expected = {};
  const draftWorkers = () => metric(worker, "draft_workers");
  const startDraftWorker = () => start(["draft-worker", CHAT_MODEL, "--for", "mine", "--port", "0", ...SMALL], { env });

  beforeAll(async () => {
    const plain = await start(["serve", CHAT_MODEL, "--name", "mine", "--draft", "off", ...FREE_PORTS, ...SMALL]);
    for (const temperature of [0, 0.7]) expected[temperature] = await story(plain, temperature);
    await plain.stop();
    worker = await start(["worker", CHAT_MODEL, "--name", "mine", "--port", "0", ...SMALL], { env });
    gateway = await start(["gateway", ...FREE_PORTS], { env });
    await vi.waitUntil(async () => (await fetch(`${gateway.httpUrl}/v1/models/mine`)).ok, 30_000);
  });

  test.each([
    ["SIGKILL", 0],
    ["SIGTERM", 0.7],
  ])("changes no token when one gets %s in mid-stream", async (signal, temperature) => {
    const draftWorker = await startDraftWorker();
    expect((await fetch(`${draftWorker.httpUrl}/readyz`)).status).toBe(200);
    await expect.poll(draftWorkers).toBe(1);
    const interrupt = async () => {
      await expect.poll(() => metric(draftWorker, "draft_worker_tokens_total")).toBeGreaterThan(0);
      expect((await draftWorker.stop(signal)).code).toBe(signal === "SIGTERM" ? 0 : null);
    };
    expect(await story(gateway, temperature, interrupt)).toEqual(expected[temperature]);
    await expect.poll(draftWorkers).toBe(0);
  });

  test("changes no token when one is frozen in mid-stream, and uses it again once it wakes", async () => {
    const draftWorker = await startDraftWorker();
    await expect.poll(draftWorkers).toBe(1);
    expect(await story(gateway, 0.7, () => process.kill(draftWorker.pid, "SIGSTOP"))).toEqual(expected[0.7]);
    await expect.poll(draftWorkers).toBe(0);

    process.kill(draftWorker.pid, "SIGCONT");
    await expect.poll(draftWorkers).toBe(1);
    await expect.poll(() => metric(draftWorker, "draft_worker_sequences")).toBe(0);
    const accepted = await metric(worker, "drafts_accepted_total");
    const usesDrafts = async () =>
      (await metric(worker, "drafts_accepted_total")) > accepted &&
      (await metric(draftWorker, "draft_worker_tokens_total")) > 24;
    // A verifier never waits for drafts, so on a busy machine a whole story may pass without one.
    do expect(await story(gateway, 0)).toEqual(expected[0]);
    while (!(await usesDrafts()));
    await draftWorker.stop();
  });

  test("refuses a draft model with another tokenizer, going by the worker's", async () => {
    const ending = await run(["draft-worker", GPT2, "--for", "mine", "--port", "0"], { env });
    expect(ending).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(DIFFERS) });
  });
});

test("with no worker up, a target that is a folder gives its own tokenizer", async () => {
  const ending = await run(["draft-worker", GPT2, "--for", MISTRAL, "--port", "0"], { env });
  expect(ending).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(DIFFERS) });
});

test("a draft worker waits for a target that it knows by name alone", async () => {
  const starting = start(["draft-worker", MISTRAL, "--for", "later", "--port", "0"], { env });
  const worker = await start(["worker", MISTRAL, "--name", "later", "--port", "0"], { env });
  await starting;
  await expect.poll(() => metric(worker, "draft_workers")).toBe(1);
});

describe("cluster --draft", () => {
  const cluster = (...flags) => ["cluster", MISTRAL, "--name", "mine", "--workers", "1", ...FREE_PORTS, ...flags];

  test("runs draft workers, serves on without them, and leaves no process", async () => {
    const server = await start(cluster("--draft", MISTRAL, "--draft-workers", "2"));
    const [children, drafting] = [childrenOf(server), childrenOf(server, " draft-worker ")];
    expect(drafting).toHaveLength(2);
    await expect.poll(() => server.output.stderr.match(/a draft worker joined/g)?.length).toBe(2);
    const drafted = await story(server, 0.7);

    for (const { pid } of drafting) process.kill(pid, "SIGKILL");
    await expect.poll(() => server.output.stderr.match(/a draft-worker ended by SIGKILL/g)?.length).toBe(2);
    expect(await story(server, 0.7)).toEqual(drafted);
    expect((await server.stop()).code).toBe(0);
    await expect.poll(() => survivorsOf(children)).toEqual([]);
  });

  test.each([
    [["--draft", GPT2], DIFFERS],
    [["--draft-workers", "2"], /^error: --draft-workers needs a draft model/],
  ])("refuses to start, case %#", async (flags, stderr) => {
    expect(await run(cluster(...flags))).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(stderr) });
  });
});
