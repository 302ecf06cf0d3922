import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test, vi } from "vitest";
import { complete, requestOf, tokensOf } from "../testing/requests.ts";
import { toyEngine } from "../testing/toy-engine.ts";

test("an idle engine does not keep its last prompt in memory", async () => {
  const { engine } = toyEngine();
  const prompt = new WeakRef(Int32Array.from(tokensOf(1, 100)));
  await complete(engine, requestOf([], { prompt: prompt.deref() }));
  setFlagsFromString("--expose-gc");
  const collectGarbage = runInNewContext("gc");
  await vi.waitFor(() => {
    collectGarbage();
    expect(prompt.deref() === undefined).toBe(true);
  }, 20_000);
  engine.audit();
});
