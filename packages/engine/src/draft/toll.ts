/** Any drafter costs about this much, in messages alone. */
const LEAST_SHARE = 0.04;
/** One that has half of the device costs this much. A drafter that gains more need not be measured. */
const MOST_SHARE = 1;
const SMOOTHING = 0.5;
/** The steps of drafting between two measurements. It doubles each time. */
const INTERVAL_STEPS = { first: 8, last: 256 };
/** While the drafter rests nothing is measured, so the toll fades, until the drafter is tried again. */
const HALF_LIFE_STEPS = 4096;

/**
 * How much longer the verifier's steps take while a remote drafter works, as a share of their time. That is next to
 * nothing where each has a device, and a lot where they share cores, memory or a card. Neither can see which it is, so
 * the drafter is paused now and then, and the first step without it is compared with those before.
 */
export class Toll {
  #measured = 0;
  #intervalSteps = INTERVAL_STEPS.first;
  #draftedSteps = 0;

  get share(): number {
    return LEAST_SHARE + Math.max(0, this.#measured);
  }

  /** Whether the drafter should be asked for nothing. */
  get pausing(): boolean {
    return this.#draftedSteps >= this.#intervalSteps;
  }

  /** A step during which the drafter worked, for an expected gain of this many tokens a sequence. */
  drafted(gain: number): void {
    if (gain < MOST_SHARE) this.#draftedSteps++;
  }

  /** A step during which it did not. */
  rested(predictedMs: number, busyMs: number): void {
    if (!this.pausing) {
      this.#measured *= 0.5 ** (1 / HALF_LIFE_STEPS);
      return;
    }
    this.#measured += SMOOTHING * (Math.min(predictedMs / busyMs - 1, MOST_SHARE) - this.#measured);
    this.#intervalSteps = Math.min(2 * this.#intervalSteps, INTERVAL_STEPS.last);
    this.#draftedSteps = 0;
  }
}
