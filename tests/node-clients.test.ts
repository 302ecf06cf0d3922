/** The usual calls of OpenAI's package and Vercel's AI SDK, and the gRPC example, against a real model. */
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { clientOf } from "../scripts/shared/api-client.ts";
import { CHAT_MODEL, FREE_PORTS, type Server, start } from "./support/slipstream-process.ts";

const QUESTION = "What is the capital of France?";
const messages = [{ role: "user", content: QUESTION }];
const apiKey = "key";
const model = CHAT_MODEL;
const FLAGS = [...FREE_PORTS, "--kv-cache-tokens", "4096", "--threads", "1", "--api-key", apiKey];
/** Any seed gives a short answer that fits. */
const Place = z.object({ city: z.enum(["Paris", "서울"]), isCapital: z.boolean() });
const fitsPlace = (value) => Place.safeParse(value).success;

describe.each([["serve"], ["cluster", "--workers", "1"]])("%s", (command, ...flags) => {
  let server: Server;
  let baseURL: string;
  let openai: OpenAI;
  let answer: OpenAI.ChatCompletion;
  const answerText = () => answer.choices[0].message.content;

  beforeAll(async () => {
    server = await start([command, model, ...flags, ...FLAGS]);
    baseURL = `${server.httpUrl}/v1`;
    openai = clientOf(server.httpUrl, apiKey);
    answer = await openai.chat.completions.create({ model, messages, temperature: 0 });
  });
  afterAll(() => server?.stop());

  test("openai lists the model, and gets one answer whole or streamed", async () => {
    expect((await openai.models.list()).data).toMatchObject([{ id: model }]);
    expect(answerText()).toContain("Paris");
    expect(await openai.chat.completions.stream({ model, messages, temperature: 0 }).finalContent()).toBe(answerText());
  });

  test("openai parses structured output, and a streamed call of a tool", async () => {
    const request = { model, messages, seed: 1 };
    const response_format = zodResponseFormat(Place, "place");
    const { choices } = await openai.chat.completions.parse({ ...request, response_format });
    expect(choices[0].message.parsed).toSatisfy(fitsPlace);
    const tools = [zodFunction({ name: "weather", parameters: Place })];
    const tool_choice = { type: "function", function: { name: "weather" } };
    const { tool_calls } = await openai.chat.completions.stream({ ...request, tools, tool_choice }).finalMessage();
    expect(tool_calls.map((call) => call.function.parsed_arguments).map(fitsPlace)).toEqual([true]);
  });

  test("openai throws its own errors", async () => {
    await expect(openai.completions.create({ model, prompt: "Hi", top_p: 2 })).rejects.toThrow(OpenAI.BadRequestError);
    await expect(openai.completions.create({ model: "other", prompt: "Hi" })).rejects.toThrow(OpenAI.NotFoundError);
    await expect(openai.withOptions({ apiKey: "wrong" }).models.list()).rejects.toThrow(OpenAI.AuthenticationError);
  });

  describe.each(["openai", "openai-compatible"])("the AI SDK, through @ai-sdk/%s,", (name) => {
    function models() {
      const own = createOpenAI({ baseURL, apiKey });
      if (name === "openai") return { chat: own.chat(model), completion: own.completion(model) };
      const settings = { name: "slipstream", baseURL, apiKey, includeUsage: true, supportsStructuredOutputs: true };
      const compatible = createOpenAICompatible(settings);
      return { chat: compatible(model), completion: compatible.completionModel(model) };
    }

    test("generates and streams that answer, with its usage", async () => {
      const request = { model: models().chat, prompt: QUESTION, temperature: 0, maxOutputTokens: 64 };
      const usage = { inputTokens: answer.usage.prompt_tokens, outputTokens: answer.usage.completion_tokens };
      const whole = await generateText(request);
      expect([whole.text, whole.finishReason, whole.warnings]).toEqual([answerText(), "stop", []]);
      expect(whole.usage).toMatchObject(usage);
      const streamed = streamText(request);
      expect([await streamed.text, await streamed.finishReason]).toEqual([answerText(), "stop"]);
      expect(await streamed.usage).toMatchObject(usage);
    });

    test("continues a conversation that has parts, and completes a text", async () => {
      const parts = ["And of Italy?", "Answer briefly."].map((text) => ({ type: "text", text }));
      const history = [...messages, { role: "assistant", content: answerText() }, { role: "user", content: parts }];
      const settings = { temperature: 0, seed: 1, stopSequences: ["."], maxOutputTokens: 12 };
      const { chat, completion } = models();
      const reply = await generateText({ model: chat, system: "You know geography.", messages: history, ...settings });
      expect(reply.text).toMatch(/^[^.]*Rome[^.]*$/);
      const request = { model: completion, prompt: QUESTION, maxOutputTokens: 4, seed: 1 };
      const { text } = await generateText(request);
      expect(text).not.toBe("");
      expect(await streamText(request).text).toBe(text);
    });

    test("streams an object", async () => {
      const output = Output.object({ schema: Place });
      const stream = streamText({ model: models().chat, prompt: QUESTION, seed: 1, output });
      expect(await stream.output).toSatisfy(fitsPlace);
    });

    test("runs a tool and sends its result back", async () => {
      // The second prompt has no description of the tool, so it is the longer only if it has the result.
      const execute = async ({ city }) => `Rain in ${city}${", and more rain".repeat(40)}`;
      const stream = streamText({
        model: models().chat,
        prompt: QUESTION,
        seed: 1,
        tools: { weather: tool({ inputSchema: Place, execute }) },
        stopWhen: stepCountIs(2),
        prepareStep: ({ stepNumber }) =>
          stepNumber === 0 ? { toolChoice: { type: "tool", toolName: "weather" } } : { toolChoice: "none" },
        maxOutputTokens: 64,
        temperature: 0,
      });
      const [called, answered] = await stream.steps;
      expect(called.toolResults).toMatchObject([{ toolName: "weather", output: expect.stringMatching(/^Rain in/) }]);
      expect(answered.usage.inputTokens).toBeGreaterThan(called.usage.inputTokens);
    });

    test("shows a refusal's message, and does not retry it", async () => {
      await expect(generateText({ model: models().chat, prompt: QUESTION, topP: 2 })).rejects.toMatchObject({
        message: "top_p must be a number from 0 to 1",
        isRetryable: false,
      });
    });
  });

  test("the gRPC example prints that answer", async () => {
    const args = ["--import", "tsx", "examples/grpc/generate.ts", server.grpcAddress];
    const env = { ...process.env, SLIPSTREAM_API_KEY: apiKey };
    expect((await promisify(execFile)(process.execPath, args, { env })).stdout).toBe(`${answerText()}\n`);
  });
});
