import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { findingsOf } from "../results/findings.ts";
import { answerAtOnce, startMockServer } from "../testing/mock-server.ts";
import { runSmallPlan } from "../testing/small-plan.ts";
import { parseTarget } from "./target.ts";

async function measure(answer, changes = {}) {
  const server = await startMockServer(answer);
  onTestFinished(server.close);
  const results = await runSmallPlan([server.url], changes);
  return { server, results, summary: results.points[0].summary };
}

describe("counting", () => {
  test("tokens are counted by their ids, however they are grouped", async () => {
    const { summary } = await measure(({ sendTokens, finish }) => {
      for (const count of [1, 4, 3]) sendTokens(count);
      finish(8, 16);
    });
    expect(summary).toMatchObject({ succeeded: 3, outputTokens: 24, promptTokens: 192, cachedShare: 0.25, errors: [] });
    expect(summary.outputTokensPerSecond).toBe(24 / summary.seconds);
  });

  test("without ids, the usage gives the count", async () => {
    const { summary } = await measure(({ send, finish }) => {
      send({ choices: [{ delta: { role: "assistant", content: "" } }] });
      send({ choices: [{ delta: { reasoning_content: "a b c d" } }] });
      send({ choices: [{ delta: { content: "e f g h" } }] });
      finish();
    });
    expect(summary).toMatchObject({ succeeded: 3, outputTokens: 24 });
  });

  test("with neither, chunks of output are counted, and a warning says so", async () => {
    const { summary } = await measure(({ send, response }) => {
      send({ choices: [{ delta: { role: "assistant", content: "" } }] });
      send({ choices: [{ delta: { content: "a" } }] });
      send({ choices: [{ delta: {}, finish_reason: "length" }] });
      response.end();
    });
    expect(summary.outputTokens).toBe(3);
    expect(summary.warnings).toContainEqual(expect.stringContaining("chunks were counted"));
  });

  test("events may use CRLF and comments, and be cut at any byte", async () => {
    const events = [
      ': ping\r\n\r\ndata:{"choices":[{"text":"똠","token_ids":[1,2,3,4,5,6,7,8],"finish_reason":"length"}]}',
      "",
    ];
    const { summary } = await measure(
      async ({ response }) => {
        response.writeHead(200, { "content-type": "text/event-stream; charset=utf-8" });
        for (const byte of Buffer.from(events.join("\r\n\r\n"))) {
          response.write(Buffer.of(byte));
          await sleep(0);
        }
        response.end();
      },
      { conversations: 1 },
    );
    expect(summary).toMatchObject({ succeeded: 1, outputTokens: 8 });
  });

  test("chunks that are parsed together keep their own times of arrival", async () => {
    const { summary } = await measure(async ({ sendTokens, finish }) => {
      for (let token = 0; token < 8; token++) {
        sendTokens(1);
        await sleep(10);
      }
      finish();
    });
    // The mock shares this event loop, so a slow machine can only make the gaps longer.
    expect(summary.gapMs.p50).toBeGreaterThan(5);
  });
});

describe("a failure is counted by its kind, and adds no speed", () => {
  const refuse = (status, body) => (e) => e.response.writeHead(status).end(body);
  const after = (tokens, then) => (e) => {
    e.sendTokens(tokens);
    then(e);
  };
  const withoutFinish = (e) => {
    e.send("[DONE]");
    e.response.end();
  };

  test.each([
    ["429", refuse(429, '{"error":{"message":"queue full"}}'), "overloaded", "HTTP 429: queue full"],
    ["400", refuse(400, '{"error":"too long"}'), "rejected", "HTTP 400: too long"],
    ["a redirect", refuse(302, ""), "rejected", "HTTP 302"],
    ["502", refuse(502, "bad\n\x1b[2Jgateway"), "server", "HTTP 502: bad [2Jgateway"],
    ["a reset", (e) => e.request.socket.resetAndDestroy(), "connection", "ECONNRESET"],
    ["a closed connection", (e) => e.request.socket.end(), "connection", "hang up"],
    [
      "a cut in mid-stream",
      after(4, (e) => e.response.write(":\n", () => e.response.destroy())),
      "truncated",
      "closed",
    ],
    ["an early end", after(4, (e) => e.response.end()), "truncated", "finish reason"],
    ["[DONE] with no finish reason", after(8, withoutFinish), "truncated", "finish reason"],
    ["lost tokens", after(5, (e) => e.finish(8)), "truncated", "5 tokens arrived, of 8"],
    ["usage with no output", (e) => e.finish(8), "truncated", "0 tokens arrived, of 8"],
    ["a short output", after(5, (e) => e.finish(5)), "short", "5 tokens of 8"],
    ["a long output", after(9, (e) => e.finish(9)), "malformed", "max_tokens"],
    ["an endless output", after(1000, () => {}), "malformed", "max_tokens"],
    ["an error event", after(4, (e) => e.send({ error: { message: "worker died" } })), "server", "worker died"],
    ["an abort", after(4, (e) => e.send({ choices: [{ finish_reason: "abort" }] })), "server", "gave up"],
    ["broken JSON", after(4, (e) => e.send('{"choices":')), "malformed", "JSON"],
    ["a page in place of a stream", refuse(200, "<html>"), "malformed", "event stream"],
  ])("%s", async (_name, answer, kind, example) => {
    const { summary, results } = await measure((e) => (e.index === 1 ? answer(e) : answerAtOnce(e)));
    expect(summary).toMatchObject({ requests: 3, succeeded: 2, outputTokens: 16 });
    expect(summary.errors).toEqual([{ kind, count: 1, example: expect.stringContaining(example) }]);
    expect(findingsOf(results).failures).toHaveLength(1);
  });

  test("a hang before or in the stream, though comments keep coming", async () => {
    const hang = ({ index, sendTokens, response }) => {
      if (index === 0) return;
      sendTokens(2);
      const pings = setInterval(() => response.write(": alive\n\n"), 20);
      response.on("close", () => clearInterval(pings));
    };
    const { summary } = await measure(hang, { timeoutMs: 200, conversations: 2 });
    expect(summary).toMatchObject({ outputTokensPerSecond: 0, errors: [{ kind: "timeout", count: 2 }] });
  });

  test("a server that is down", async () => {
    const server = await startMockServer();
    await server.close();
    const { summary } = (await runSmallPlan([server.url])).points[0];
    expect(summary).toMatchObject({ outputTokensPerSecond: 0, errors: [{ kind: "connection", count: 3 }] });
    expect(summary.firstTokenMs.p50).toBeUndefined();
  });
});

describe("requests", () => {
  test.each([
    ["", "/v1/completions"],
    ["/v1/", "/v1/completions"],
    ["/v1/chat/completions", "/v1/completions"],
    ["/openai/v2", "/openai/v2/completions"],
  ])("the path %j leads to %s, with the key and the extra fields", async (path, route) => {
    const server = await startMockServer();
    onTestFinished(server.close);
    const targets = [{ ...parseTarget(server.url + path), apiKey: "secret" }];
    const results = await runSmallPlan([], { targets, extraBody: { top_k: 3, return_token_ids: null } });
    const { request, body } = server.exchanges[0];
    expect([request.url, request.headers.authorization]).toEqual([route, "Bearer secret"]);
    expect(body).toMatchObject({ model: "mock", top_k: 3, ignore_eos: true, stream: true, temperature: 0 });
    expect(body).not.toHaveProperty("return_token_ids");
    expect(JSON.stringify(results)).not.toContain("secret");
  });

  test("among several models, none is guessed", async () => {
    const server = await startMockServer(answerAtOnce, ["a", "b"]);
    onTestFinished(server.close);
    await expect(runSmallPlan([server.url])).rejects.toThrow("serves 2 models; choose with --model");
  });

  test.each(["localhost:8000", "ftp://127.0.0.1", "peer=", "http://me:pw@127.0.0.1"])("%s is no target", (text) => {
    expect(() => parseTarget(text)).toThrow("--url");
  });
});
