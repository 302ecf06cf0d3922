import { promisify } from "node:util";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { FinishReason, GenerateStreamResponse, InferenceServiceService } from "@slipstream/protocol/v1";
import { expect, onTestFinished, test } from "vitest";
import { runSmallPlan } from "../testing/small-plan.ts";

async function startServer(generateStream) {
  const server = new Server();
  const listModels = (_call, done) => done(null, { models: [] });
  server.addService(InferenceServiceService, { generateStream, listModels });
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", ServerCredentials.createInsecure());
  onTestFinished(() => server.forceShutdown());
  return { url: `grpc://127.0.0.1:${port}`, server };
}

const write = (call, message) => call.write(GenerateStreamResponse.fromPartial(message));
const writeTokens = (call, count) => write(call, { choices: [{ tokenIds: Array(count).fill(7) }] });

function answer(call) {
  writeTokens(call, 3);
  write(call, {
    choices: [{ tokenIds: [1, 2] }, { tokenIds: [3, 4, 5], finishReason: FinishReason.FINISH_REASON_LENGTH }],
  });
  const promptTokens = call.request.prompts[0].tokens.ids.length;
  write(call, { usage: { promptTokens, completionTokens: call.request.parameters.maxTokens, cachedTokens: 32 } });
  call.end();
}

test("tokens and usage are counted", async () => {
  const { url } = await startServer(answer);
  const { summary } = (await runSmallPlan([url])).points[0];
  expect(summary).toMatchObject({ succeeded: 3, outputTokens: 24, promptTokens: 192, cachedShare: 0.5, errors: [] });
});

test.each([
  ["overloaded", 0, status.RESOURCE_EXHAUSTED],
  ["rejected", 0, status.INVALID_ARGUMENT],
  ["server", 4, status.INTERNAL],
  ["truncated", 4, status.UNAVAILABLE],
  ["truncated", 4, status.OK],
])("%s: %i tokens, then status %i", async (kind, tokens, code) => {
  const { url } = await startServer((call) => {
    if (tokens > 0) writeTokens(call, tokens);
    if (code === status.OK) call.end();
    else call.emit("error", { code, details: "scripted" });
  });
  const { summary } = (await runSmallPlan([url])).points[0];
  expect(summary).toMatchObject({ outputTokensPerSecond: 0, errors: [{ kind, count: 3 }] });
});

test("a stream that hangs times out", async () => {
  const { url } = await startServer((call) => writeTokens(call, 1));
  const { summary } = (await runSmallPlan([url], { timeoutMs: 200, conversations: 1 })).points[0];
  expect(summary.errors).toMatchObject([{ kind: "timeout", count: 1 }]);
});

test("a server that is down gives connection errors", async () => {
  const { url, server } = await startServer(answer);
  server.forceShutdown();
  const { summary } = (await runSmallPlan([url])).points[0];
  expect(summary).toMatchObject({ outputTokensPerSecond: 0, errors: [{ kind: "connection", count: 3 }] });
});
