import { expect, test } from "vitest";
import { isValid, SCHEMAS } from "../packages/engine/src/testing/schemas.ts";
import { clientOf } from "../scripts/shared/api-client.ts";
import { CHAT_MODEL, childrenOf, FREE_PORTS, start } from "./support/slipstream-process.ts";

const FLAGS = [...FREE_PORTS, "--kv-cache-tokens", "4096"];
const schema = { type: "array", items: SCHEMAS.sentiment, minItems: 3, maxItems: 3 };

/** `midway` runs once some of it has come. */
async function reviews({ httpUrl }, seed, midway = () => {}) {
  const stream = await clientOf(httpUrl).chat.completions.create({
    messages: [{ role: "user", content: "Rate three films, in JSON." }],
    response_format: { type: "json_schema", json_schema: { name: "reviews", schema } },
    ...{ stream: true, seed, temperature: 1, max_tokens: 400 },
  });
  const pieces = [];
  for await (const { choices } of stream) if (pieces.push(choices[0].delta.content) === 3) midway();
  return pieces.join("");
}

test("a cluster gives the JSON that serve gives, even as a worker is killed", async () => {
  const serve = await start(["serve", CHAT_MODEL, ...FLAGS]);
  const expected = await Promise.all([reviews(serve, 1), reviews(serve, 2)]);
  expect(expected.map((text) => isValid(schema, text))).toEqual([true, true]);
  expect((await serve.stop()).code).toBe(0);

  const cluster = await start(["cluster", CHAT_MODEL, "--workers", "2", ...FLAGS]);
  const refused = await fetch(`${cluster.httpUrl}/v1/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ prompt: "a", guided_json: { not: {} } }),
  });
  expect([refused.status, (await refused.json()).error.param]).toEqual([400, "guided_json"]);

  const [worker] = childrenOf(cluster, " worker ");
  const kill = () => process.kill(worker.pid, "SIGKILL");
  expect(await Promise.all([reviews(cluster, 1), reviews(cluster, 2, kill)])).toEqual(expected);
  await cluster.stop();
}, 180_000);
