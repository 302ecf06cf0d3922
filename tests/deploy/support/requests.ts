import { credentials, Metadata } from "@grpc/grpc-js";
import { GenerateRequest, InferenceServiceClient } from "@slipstream/protocol/v1";
import { type OpenAI, toFile } from "openai";
import { expect, onTestFinished } from "vitest";
import { CONTEXT_TOKENS } from "./hub.ts";

export const CHAT = { messages: [{ role: "user", content: "Hello" }], max_tokens: 24, seed: 1, ignore_eos: true };

/** Waits until a model is listed, and resolves to the tokens of a streamed answer. */
export async function streamChat(client: OpenAI): Promise<number[]> {
  await expect.poll(async () => (await client.models.list()).data).toHaveLength(1);
  const tokens = [];
  for await (const { choices } of await client.chat.completions.create({
    ...CHAT,
    stream: true,
    return_token_ids: true,
  })) {
    tokens.push(...(choices[0].token_ids ?? []));
  }
  expect(tokens).toHaveLength(CHAT.max_tokens);
  return tokens;
}

export async function structuredAnswer(client: OpenAI): Promise<void> {
  const schema = {
    type: "object",
    properties: { hue: { enum: ["red", "blue"] } },
    required: ["hue"],
    additionalProperties: false,
  };
  const format = { type: "json_schema", json_schema: { name: "hue", schema } };
  const { choices } = await client.chat.completions.create({
    messages: CHAT.messages,
    seed: 1,
    response_format: format,
  });
  expect(JSON.parse(choices[0].message.content)).toEqual({ hue: expect.stringMatching(/^(red|blue)$/) });
}

export const BATCH = ["a", "b"].map((id) => `${JSON.stringify({ custom_id: id, body: CHAT })}\n`).join("");

export async function runBatch(client: OpenAI): Promise<void> {
  const file = await client.files.create({ file: await toFile(Buffer.from(BATCH), "in.jsonl"), purpose: "batch" });
  const { id } = await client.batches.create({
    input_file_id: file.id,
    endpoint: "/v1/chat/completions",
    completion_window: "24h",
  });
  await expect.poll(async () => (await client.batches.retrieve(id)).status).toBe("completed");
  expectBatchResults(await (await client.files.content((await client.batches.retrieve(id)).output_file_id)).text());
}

export function expectBatchResults(lines: string): void {
  const result = { response: { body: { usage: { completion_tokens: CHAT.max_tokens } } } };
  expect(
    lines
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([result, result]);
}

/** Reads an answer that would go on for many minutes. */
export async function endlessStream(client: OpenAI) {
  const stream = await client.chat.completions.create({ ...CHAT, max_tokens: CONTEXT_TOKENS - 100, stream: true });
  let chunks = 0;
  const ended = (async () => {
    for await (const _ of stream) chunks++;
  })();
  const goesOn = () => expect.poll(() => chunks).toBeGreaterThan(chunks + 100);
  const close = () => {
    stream.controller.abort();
    return ended;
  };
  await goesOn();
  return { goesOn, close };
}

/** A function that streams an answer over one round-robin channel, and resolves to the number of its tokens. */
export function generateByGrpc(target: string, apiKey: string, cert?: string): () => Promise<number> {
  const trust = cert && credentials.createSsl(Buffer.from(cert), null, null, { checkServerIdentity: () => undefined });
  const options = {
    "grpc.service_config": '{"loadBalancingConfig": [{"round_robin": {}}]}',
    ...(cert && { "grpc.ssl_target_name_override": "test" }),
  };
  const client = new InferenceServiceClient(target, trust || credentials.createInsecure(), options);
  onTestFinished(() => client.close());
  const metadata = new Metadata();
  metadata.set("authorization", `Bearer ${apiKey}`);
  const parameters = { maxTokens: CHAT.max_tokens, ignoreEos: true };
  const request = GenerateRequest.fromPartial({ prompts: [{ text: "Hello" }], parameters });
  return async () => (await client.generateStream(request, metadata).toArray()).at(-1).usage.completionTokens;
}
