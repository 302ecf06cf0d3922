import { availableParallelism } from "node:os";
import type { Opening, ThreadSettings } from "./messages.ts";
import { type CursorOwner, GrammarThread } from "./thread.ts";

export interface PoolLimits {
  /** Each holds the vocabulary, and is started only when no other is free. */
  readonly maxThreads: number;
  /** For one compilation, or one call for masks. */
  readonly timeoutMs: number;
}

export const DEFAULT_POOL_LIMITS: PoolLimits = {
  // Each thread with streams is woken for each step, which shows where cores are few.
  maxThreads: availableParallelism() > 2 ? 3 : 2,
  timeoutMs: 30_000,
};

/** A sequence that waits for a cursor. */
export interface Applicant extends CursorOwner {
  readonly opening: Opening;
  /** Opens its cursor there, and calls `settled` when that has been answered. */
  openOn(thread: GrammarThread, settled: () => void): void;
}

/**
 * Decides which thread takes each grammar. A compiled grammar cannot leave its thread, and the thread gives no masks
 * while it compiles. So a tenant compiles one grammar at a time, where it holds up the fewest of other tenants' streams.
 */
export class ThreadPool {
  readonly #settings: ThreadSettings;
  readonly #limits: PoolLimits;
  readonly #onChange: () => void;
  readonly #threads = new Set<GrammarThread>();
  readonly #waiting = new Set<Applicant>();
  /** The tenant that each thread compiles for. */
  readonly #compiling = new Map<GrammarThread, string>();

  /** `onChange` is called when a thread has finished compiling. */
  constructor(settings: ThreadSettings, limits: PoolLimits, onChange: () => void) {
    this.#settings = settings;
    this.#limits = limits;
    this.#onChange = onChange;
  }

  apply(applicant: Applicant): void {
    if (!this.#place(applicant)) this.#waiting.add(applicant);
  }

  withdraw(applicant: Applicant): void {
    this.#waiting.delete(applicant);
  }

  close(): void {
    this.#waiting.clear();
    for (const thread of this.#threads) thread.close();
  }

  #place(applicant: Applicant): boolean {
    const holder = [...this.#threads].find((thread) => thread.holds(applicant.opening.key));
    if (holder !== undefined) {
      applicant.openOn(holder, () => {});
      return true;
    }
    const thread = [...this.#compiling.values()].includes(applicant.tenant)
      ? undefined
      : this.#choose(applicant.tenant);
    if (thread === undefined) return false;
    this.#compiling.set(thread, applicant.tenant);
    applicant.openOn(thread, () => this.#freed(thread));
    return true;
  }

  #choose(tenant: string): GrammarThread | undefined {
    const strangers = ({ owners }: GrammarThread) =>
      [...owners.values()].filter((owner) => owner.tenant !== tenant).length;
    const [best] = [...this.#threads]
      .filter((thread) => !this.#compiling.has(thread))
      .sort((a, b) => strangers(a) - strangers(b) || a.owners.size - b.owners.size);
    if (best?.owners.size === 0 || this.#threads.size === this.#limits.maxThreads) return best;
    const thread = new GrammarThread(this.#settings, this.#limits.timeoutMs, () => {
      this.#threads.delete(thread);
      this.#freed(thread);
    });
    this.#threads.add(thread);
    return thread;
  }

  #freed(thread: GrammarThread): void {
    this.#compiling.delete(thread);
    for (const applicant of this.#waiting) if (this.#place(applicant)) this.#waiting.delete(applicant);
    this.#onChange();
  }
}
