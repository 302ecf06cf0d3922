import { startDraftWorker } from "@slipstream/draft-worker";
import { startModelDrafter } from "@slipstream/engine";
import { useDraftWorkers } from "@slipstream/worker";
import { expect, onTestFinished } from "vitest";
import { silent } from "./free-cluster.ts";
import { tinyModel } from "./reference.ts";

/** Its window is shorter than the prompts. */
export const TINY = { folder: tinyModel("mistral"), device: "cpu", name: "model", threads: 1, kvCacheTokens: 4096 };

/** A draft worker that leaves when the test ends. By default its model is the target, so every draft is right. */
export async function addDraftWorker(natsUrl, { target = "model", ...options } = {}) {
  const drafter = await startModelDrafter({ ...TINY, ...options });
  const running = drafter.run();
  const draftWorker = await startDraftWorker({ drafter, target, natsUrl, logger: silent });
  onTestFinished(async () => {
    await draftWorker.close();
    drafter.close();
    await running;
  });
  return { drafter, draftWorker };
}

/** Joins an engine to the tier, once it sees this many draft workers. It leaves when the test ends. */
export async function joinTier(natsUrl, engine, draftWorkers, logger = silent) {
  const tier = await useDraftWorkers({ engine, natsUrl, logger });
  onTestFinished(() => tier.close());
  await expect.poll(() => tier.size).toBe(draftWorkers);
  return tier;
}

/** Stands in for an engine's end of the drafter interface, with no policy and no deadline. */
export class ScriptedVerifier {
  constructor(models) {
    this.models = () => models;
  }

  useDrafter(drafter) {
    this.drafter = drafter;
  }

  /** A sequence whose output is known, and which the test confirms a few tokens at a time. */
  open(request, output) {
    const tokens = Int32Array.from([...request.prompt, ...output]);
    const subject = { request, tokens, length: request.prompt.length };
    let draft = { start: 0, tokens: [] };
    const session = this.drafter.open(subject, (latest) => {
      draft = latest;
    });
    const guesses = () => draft.tokens.slice(subject.length - draft.start);
    return {
      close: () => session.close(),
      guesses,
      step(confirmed, aheadTokens = 4) {
        subject.length += confirmed;
        session.follow(aheadTokens);
      },
      expectRightDraft: (count = 4) =>
        expect.poll(guesses, { interval: 2 }).toEqual([...tokens.subarray(subject.length, subject.length + count)]),
    };
  }
}
