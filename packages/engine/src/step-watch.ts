const TICK_MS = 1000;
const LEAST_LIMIT_MS = 10_000;
/** The first step may read all the weights from disk, and nothing is known yet of its speed. */
const FIRST_LIMIT_MS = 300_000;
/** How many times slower than the worst that its size allows a step may be. */
const SLACK = 10;

interface StepSize {
  readonly tokens: number;
  readonly pairs: number;
}

/** Tells a stuck step from a long one. It counts ticks, so that a pause of the whole process is not held against one. */
export class StepWatch {
  /** Oldest first. */
  readonly #inFlight: StepSize[] = [];
  #largest: (StepSize & { readonly ms: number }) | undefined;
  #ticker: NodeJS.Timeout | undefined;
  #ticks = 0;

  submitted(size: StepSize): void {
    this.#inFlight.push(size);
    this.#ticker ??= setInterval(() => this.#tick(), TICK_MS).unref();
  }

  finished(busyMs: number): void {
    const size = this.#inFlight.shift();
    // It has been closed.
    if (size === undefined) return;
    const { tokens, pairs } = size;
    if (tokens >= (this.#largest?.tokens ?? 0)) this.#largest = { tokens, pairs, ms: busyMs };
    this.#ticks = 0;
  }

  /** Why steps do not advance, if they do not. */
  problem(): string | undefined {
    const [running] = this.#inFlight;
    const waitedMs = this.#ticks * TICK_MS;
    return running && waitedMs > this.#limitMs(running) ? `a step has run for ${waitedMs / 1000} s` : undefined;
  }

  close(): void {
    this.#inFlight.length = 0;
  }

  /** A step n times the size of one that was timed takes at most n times as long. */
  #limitMs({ tokens, pairs }: StepSize): number {
    const known = this.#largest;
    if (known === undefined) return FIRST_LIMIT_MS;
    const longestMs = known.ms * Math.max(1, tokens / known.tokens, pairs / known.pairs);
    return Math.min(FIRST_LIMIT_MS + SLACK * known.ms, Math.max(LEAST_LIMIT_MS, SLACK * longestMs));
  }

  #tick(): void {
    if (this.#inFlight.length > 0) {
      this.#ticks++;
      return;
    }
    clearInterval(this.#ticker);
    this.#ticker = undefined;
  }
}
