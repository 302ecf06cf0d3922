import { parseTarget } from "../client/target.ts";
import type { Results } from "../results/results.ts";
import { runLoadTest } from "../run/load-test.ts";
import type { LoadPlan } from "../run/plan.ts";
import { generatedWorkload } from "../workload/generated.ts";
import { SHAPES } from "../workload/shape.ts";

const SHAPE = { ...SHAPES.solo, outputTokens: { min: 8, max: 8 } };

/** By default one client sends three requests of 64 tokens in and 8 out, with no warm-up. */
export function runSmallPlan(
  urls: readonly string[],
  changes: Partial<LoadPlan> = {},
  signal = new AbortController().signal,
): Promise<Results> {
  const plan: LoadPlan = {
    label: "",
    targets: urls.map(parseTarget),
    workload: generatedWorkload("small", SHAPE, { format: "ids", tokenIds: { min: 10, max: 9999 } }),
    loads: [{ loop: "closed", value: 1 }],
    findRate: false,
    rounds: 1,
    warmUpRequests: 0,
    seed: 1,
    temperature: 0,
    ignoreEos: true,
    extraBody: {},
    timeoutMs: 30_000,
    ...changes,
  };
  return runLoadTest(plan, { onProgress() {}, onPass() {} }, signal);
}
