import { resolveModel } from "@slipstream/model";
import { expect, test } from "vitest";
import { CHAT_MODEL } from "../scripts/shared/models.ts";
import {
  aloneAndCold,
  mixedRequests,
  resumed,
  teachShortOutputs,
  together,
  withEngine,
} from "./support/same-tokens.ts";

test("SmolLM2-135M gives the same bits alone as batched, chunked, cached, preempted and resumed", async () => {
  const folder = await resolveModel(CHAT_MODEL, { weights: true });
  const requests = mixedRequests(34);
  const alone = await withEngine({ folder, device: "cpu", threads: 1 }, (engine) => aloneAndCold(engine, requests));

  const cramped = { threads: 2, maxStepTokens: 37, kvCacheTokens: 288, poison: true };
  await withEngine({ folder, device: "cpu", ...cramped }, async (engine) => {
    await teachShortOutputs(engine);
    const { answers, cachedTokens } = await together(engine, requests);
    expect(answers).toEqual(alone);
    expect(Math.max(...cachedTokens)).toBe(96);
    expect(engine.load().preemptions).toBeGreaterThan(0);
    expect(await resumed(engine, requests, alone)).toEqual(alone);
  });
}, 180_000);
