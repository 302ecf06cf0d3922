import { setImmediate as nextTurn } from "node:timers/promises";
import type { Plan, StepResult } from "@slipstream/kernels";
import { TOY_VOCABULARY, TokenRunner } from "./token-runner.ts";

/** Computes nothing, and says that a step took 1 ms, and 1 ms more for each 400 tokens. */
export class FreeRunner extends TokenRunner {
  override submit({ targets, tokens }: Plan): Promise<StepResult> {
    const none = { logprobs: new Float32Array(0), topTokens: new Int32Array(0), topLogprobs: new Float32Array(0) };
    const busyMs = 1 + tokens.length / 400;
    // Lookup finds short matches in these all the time, and none of them goes on.
    const sampled = targets.map(() => Math.random() * TOY_VOCABULARY);
    return nextTurn({ tokens: sampled, ...none, topStride: 0, busyMs, idleMs: 0.1 });
  }
}
