import { SlipstreamError } from "@slipstream/protocol";

/** Refusals that come closer together than this belong to one flood. */
const FLOOD_GAP_MS = 100;
/** Fewer than this many in a row are no flood. */
const FLOOD_REFUSALS = 16;
/** Far shorter than a full queue takes to empty, so the workers lose no work by it. */
const PAUSE_MS = 20;

interface Flood {
  readonly refusals: number;
  readonly lastAtMs: number;
  /** The time that the request which was refused last had been allowed. */
  readonly timeoutMs: number;
}

/**
 * Keeps a flood from the workers. While they refuse one tenant's requests for one model again and again, those that
 * come just after a refusal are refused here, untokenised, unless they can wait much longer than it could.
 */
export class Throttle {
  /** Tenants and models are named by the operator, so there are few. */
  readonly #floods = new Map<string, Flood>();

  /** Throws a refusal. */
  check(flow: string, timeoutMs: number, nowMs: number): void {
    const flood = this.#floods.get(flow);
    if (flood === undefined || flood.refusals < FLOOD_REFUSALS || nowMs >= flood.lastAtMs + PAUSE_MS) return;
    if (timeoutMs <= 2 * flood.timeoutMs) throw new SlipstreamError("overloaded", "the queue is full");
  }

  refused(flow: string, timeoutMs: number, nowMs: number): void {
    const flood = this.#floods.get(flow);
    const earlier = flood !== undefined && nowMs < flood.lastAtMs + FLOOD_GAP_MS ? flood.refusals : 0;
    this.#floods.set(flow, { refusals: earlier + 1, lastAtMs: nowMs, timeoutMs });
  }
}
