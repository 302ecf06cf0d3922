/** The APIs over a real engine, on tiny checkpoints. The gateway's own tests cover what a scripted service can. */
import { servedModel, startScriptedGateway, WAYS } from "@slipstream/gateway/testing";
import { readTextFiles } from "@slipstream/model";
import { describe, expect, onTestFinished, test } from "vitest";
import { tinyModel } from "./support/reference.ts";
import { serveEngine } from "./support/served-engine.ts";

const serve = (family, options = {}) => serveEngine({ folder: tinyModel(family), name: family, ...options });

const llama = await serve("llama");
/** Its output layer has 409 rows, and its tokenizer 386 tokens. */
const padded = await serve("qwen2");
const small = await serve("llama", { maxModelTokens: 64, maxSlots: 1, maxWaiting: 2 });

const messages = [{ role: "user", content: "What is two plus two?" }];
const ids = (length) => Array.from({ length }, (_, position) => (position * 7) % 380);
const withoutPieces = ({ choices }) => choices.map((choice) => ({ ...choice, pieces: [] }));

test("every way gives the same text, tokens and log-probabilities, from a prompt with one BOS", async () => {
  const request = { messages, n: 3, seed: 0, max_tokens: 40, ignore_eos: true, top_logprobs: 2 };
  const [first, ...others] = (await Promise.all(WAYS.map((way) => llama.ask(way, request)))).map(withoutPieces);
  for (const other of others) expect(other).toEqual(first);
  expect(new Set(first.map(({ tokens }) => tokens.join())).size).toBe(3);
  const BOS = 380;
  expect([first[0].promptTokens.indexOf(BOS), first[0].promptTokens.lastIndexOf(BOS)]).toEqual([0, 0]);
});

describe.each(WAYS)("%s", (way) => {
  const first = async (fields, server = llama) => (await server.ask(way, { prompt: "two plus", ...fields })).choices[0];

  test("a SentencePiece word keeps its space after the prompt", async () => {
    const { clients, service, codec, close } = await startScriptedGateway(
      servedModel(await readTextFiles(tinyModel("mistral"), {})),
    );
    onTestFinished(close);
    const two = await codec.encode("two", { addSpecialTokens: false });
    expect([...two].map((token) => codec.tokenText(token))).toEqual([" two"]);
    service.script = () => [[...two]];
    const textOf = async (fields) => (await clients.ask(way, { max_tokens: 1, ...fields })).choices[0].text;
    expect(await textOf({ prompt: "two plus" })).toBe(" two");
    expect(await textOf({ prompt: [...(await codec.encode("two plus"))], echo: true })).toBe("two plus two");
  });

  test("the reported seed gives the same tokens again, and prompts sent together are as they are alone", async () => {
    const request = { max_tokens: 20, ignore_eos: true, temperature: 1 };
    const { seed, choices } = await llama.ask(way, { ...request, prompt: ["one", "two plus"] });
    expect((await first({ ...request, seed })).tokens).toEqual(choices[1].tokens);
  });

  test("padding ids are never sampled, and are refused in a prompt", async () => {
    const { tokens } = await first({ temperature: 100, max_tokens: 400, ignore_eos: true, seed: 1 }, padded);
    expect(tokens).toHaveLength(400);
    expect(Math.max(...tokens)).toBeLessThan(386);
    await expect(first({ prompt: [386] }, padded)).rejects.toThrow(/token id 386/);
  });

  test("with no max_tokens and no end token, the output ends with the context", async () => {
    const rest = await first({ prompt: ids(10), ignore_eos: true }, small);
    expect([rest.tokens.length, rest.finish]).toEqual([54, "length"]);
    expect((await first({ prompt: ids(63) }, small)).tokens).toHaveLength(1);
    expect((await first({ prompt: ids(64), max_tokens: 0, echo: true, top_logprobs: 0 }, small)).logprobs).toHaveLength(
      64,
    );
  });

  test("the edges of temperature and top_p are greedy, and leave a neighbour untouched", async () => {
    const request = { max_tokens: 16, ignore_eos: true, seed: 0, temperature: 1 };
    const greedy = await first({ ...request, temperature: 0 });
    const alone = await first({ ...request, top_p: 1 });
    const edges = [{ temperature: 1e-4 }, { temperature: 1e-8 }, { temperature: 1e-45 }, { top_p: 0 }, { top_p: 1e-9 }];
    const [neighbour, ...atEdges] = await Promise.all(
      [{ top_p: null }, ...edges].map((edge) => first({ ...request, ...edge })),
    );
    expect(neighbour.tokens).toEqual(alone.tokens);
    expect(alone.tokens).not.toEqual(greedy.tokens);
    for (const { tokens } of atEdges) expect(tokens).toEqual(greedy.tokens);
  });

  test("top_k 1 still reports five real alternatives", async () => {
    const [top] = (await first({ top_k: 1, top_logprobs: 5, max_tokens: 1 })).topLogprobs;
    expect(top.filter((logprob) => logprob < 0 && logprob > -100)).toHaveLength(5);
  });

  test("min_tokens holds off a stop token that a bias would choose at once", async () => {
    const request = { stop_token_ids: [50], logit_bias: { 50: 100 }, temperature: 0 };
    expect(await first(request)).toMatchObject({ tokens: [50], text: "", finish: "stop" });
    expect((await first({ ...request, min_tokens: 3 })).tokens.indexOf(50)).toBe(3);
  });

  test("a repeated prompt counts whole, its hits are reported, and its echo covers it all again", async () => {
    const request = { prompt: ids(70), max_tokens: 1, seed: 1, cache_salt: way };
    const usages = [(await llama.ask(way, request)).usage, (await llama.ask(way, request)).usage];
    expect(usages).toEqual([0, 64].map((cachedTokens) => ({ promptTokens: 70, completionTokens: 1, cachedTokens })));
    const echo = { ...request, echo: true, top_logprobs: 1 };
    const once = await first(echo);
    expect(once.logprobs.map((logprob) => (logprob === null ? null : logprob < 0))).toEqual([
      null,
      ...Array(70).fill(true),
    ]);
    expect(await first(echo)).toEqual(once);
  });

  test("a stop string, and a refusal for a full queue, leave no work in the engine", async () => {
    const request = { logit_bias: { 50: 100 }, temperature: 0 };
    const { text: letter } = await first({ ...request, max_tokens: 1 });
    expect(await first({ ...request, stop: [letter.repeat(3)] })).toMatchObject({ tokens: [50, 50, 50], text: "" });
    await expect(first({ n: 8 }, small)).rejects.toMatchObject(way.startsWith("HTTP") ? { status: 429 } : { code: 8 });
    for (const { engine } of [llama, small])
      await expect.poll(() => engine.load()).toMatchObject({ running: 0, waiting: 0 });
  });
});
