import { SlipstreamError } from "@slipstream/protocol";
import type { Target } from "../client/target.ts";
import type { LatencyTarget, Load } from "../results/results.ts";
import type { Workload } from "../workload/workload.ts";

const MAX_PASS_REQUESTS = 1_000_000;
const DEFAULT_OPEN_LOOP_SECONDS = 30;

/** All that a load test does. */
export interface LoadPlan {
  readonly label: string;
  readonly targets: readonly Target[];
  readonly workload: Workload;
  /** Each is measured on every target. With `findRate`, the first is where the search starts. */
  readonly loads: readonly Load[];
  readonly findRate: boolean;
  /** The size of a pass. By default it follows from the workload in a closed loop, and `seconds` in an open one. */
  readonly conversations?: number;
  readonly seconds?: number;
  readonly rounds: number;
  readonly warmUpRequests: number;
  readonly seed: number;
  readonly temperature: number;
  readonly ignoreEos: boolean;
  readonly extraBody: Readonly<Record<string, unknown>>;
  readonly latencyTarget?: LatencyTarget;
  readonly timeoutMs: number;
}

export function conversationsAt(load: Load, plan: LoadPlan): number {
  if (plan.conversations !== undefined) return plan.conversations;
  const { workload } = plan;
  if (load.loop === "open") {
    return Math.max(1, Math.round((load.value * (plan.seconds ?? DEFAULT_OPEN_LOOP_SECONDS)) / workload.turns));
  }
  return workload.conversationsFor(load.value);
}

/** The rates between which a search has enough requests to judge by, and no more than a pass can hold. */
export function searchLimits({ seconds = DEFAULT_OPEN_LOOP_SECONDS }: LoadPlan): { min: number; max: number } {
  return { min: 2 / seconds, max: MAX_PASS_REQUESTS / seconds };
}

export function checkPlan(plan: LoadPlan): void {
  const names = plan.targets.map(({ name }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated !== undefined) {
    throw new SlipstreamError("invalid_argument", `two targets are named ${repeated}; name each with --url NAME=URL`);
  }
  for (const load of plan.loads) {
    const requests = conversationsAt(load, plan) * plan.workload.turns;
    if (requests > MAX_PASS_REQUESTS) {
      throw new SlipstreamError(
        "invalid_argument",
        `a round of ${requests} requests is over the limit of ${MAX_PASS_REQUESTS}`,
      );
    }
  }
}
