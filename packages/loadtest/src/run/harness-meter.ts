import { performance } from "node:perf_hooks";
import type { Measurement } from "../results/results.ts";

const MAX_BUSY_SHARE = 0.8;
const MAX_LATE_MS = 100;

/** Watches the harness itself during a pass: replies that wait for its event loop look slower than they were. */
export class HarnessMeter {
  readonly #cpuAtStart = process.cpuUsage();
  readonly #loopAtStart = performance.eventLoopUtilization();
  #lateMs = 0;

  /** A send or a timer ran this long after it was due. */
  noteLateness(ms: number): void {
    this.#lateMs = Math.max(this.#lateMs, ms);
  }

  measure(outputTokens: number): Measurement["harness"] {
    const { user, system } = process.cpuUsage(this.#cpuAtStart);
    return {
      busyShare: performance.eventLoopUtilization(this.#loopAtStart).utilization || 0,
      lateMs: this.#lateMs,
      cpuMicrosecondsPerToken: outputTokens > 0 ? (user + system) / outputTokens : undefined,
    };
  }
}

export function harnessWarnings({ busyShare, lateMs }: Measurement["harness"]): string[] {
  const signs = [
    ...(busyShare > MAX_BUSY_SHARE ? [`was busy over ${MAX_BUSY_SHARE * 100}% of the time`] : []),
    ...(lateMs > MAX_LATE_MS ? [`fell over ${MAX_LATE_MS} ms behind`] : []),
  ];
  return signs.map((sign) => `the harness itself ${sign} and may be the bottleneck: give it a core of its own`);
}
