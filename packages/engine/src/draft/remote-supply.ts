import type { Sequence } from "../scheduler/sequence.ts";
import { type Draft, type Drafter, MAX_AHEAD_TOKENS } from "./drafter.ts";
import { Feed, type Source } from "./feed.ts";
import { nextDraftGain, type Round, Supply } from "./supply.ts";

/** The longest that a step waits for drafts, whatever they promise. */
export const MAX_WAIT_MS = 100;
/** A draft is given up on once it has taken this many times as long as usual. */
const PATIENCE = 3;
/** Or once it has sent nothing of use for this many steps, whether it was waited for or not. */
const MAX_UNANSWERED_STEPS = 3;
const PACE_SMOOTHING = 0.25;
/** A drafter is asked to run ahead until its chance of still being right falls to this. */
const LEAST_AHEAD_CHANCE = 0.05;
/** A sequence whose drafts are not worth their rows asks again after this many tokens, to see if that has changed. */
const PROBE_TOKENS = 32;

class RemoteFeed extends Feed {
  /** How long its next token usually takes. Undefined until it has spoken, and again from when it is late. */
  tokenMs: number | undefined;
  #lastTokenMs = 0;
  #unansweredSteps = 0;
  /** When it was last asked or heard from. */
  #sinceMs = 0;
  readonly #onDraft: () => void;

  constructor(source: Source, sequence: Sequence, onDraft: () => void) {
    super(source, sequence);
    this.#onDraft = onDraft;
  }

  /** Whether it should be working on one more draft. */
  get owing(): boolean {
    const { length } = this.sequence;
    return this.tokenMs !== undefined && this.followedLength === length && length + this.guessCount < this.askedLength;
  }

  override follow(aheadTokens: number): void {
    this.#sinceMs = performance.now();
    if (++this.#unansweredSteps > MAX_UNANSWERED_STEPS) this.tokenMs = undefined;
    super.follow(aheadTokens);
  }

  giveUp(waitedMs: number): void {
    this.#lastTokenMs = Math.max(this.#lastTokenMs, waitedMs);
    this.tokenMs = undefined;
  }

  protected override receive(draft: Draft): void {
    const [first, guessCount] = [this.draftedLength === 0, this.guessCount];
    super.receive(draft);
    // Only a longer run of usable guesses counts as an answer: chatter must not keep a step waiting.
    if (this.guessCount <= guessCount) return;
    const nowMs = performance.now();
    // The first answer took the time of reading the prompt.
    if (!first)
      this.#lastTokenMs += PACE_SMOOTHING * (Math.min(nowMs - this.#sinceMs, MAX_WAIT_MS) - this.#lastTokenMs);
    this.tokenMs = this.#lastTokenMs;
    this.#sinceMs = nowMs;
    this.#unansweredSteps = 0;
    this.#onDraft();
  }
}

/**
 * For a drafter on a device of its own. It drafts ahead while the verifier computes, at no cost to it. The verifier
 * waits for one more draft while that is worth the wait, and stops counting on a drafter that is late until it is back.
 */
export class RemoteSupply extends Supply<RemoteFeed> {
  readonly #wake: () => void;
  #timer: NodeJS.Timeout | undefined;
  #waitingSinceMs: number | undefined;

  constructor(drafter: Drafter, vocabularySize: number, wake: () => void) {
    super(drafter, vocabularySize);
    this.#wake = wake;
  }

  /** Lets the drafter read a prompt while the verifier does. */
  announce(sequence: Sequence): void {
    const feed = this.feedOf(sequence);
    if (feed.followedLength === 0 && sequence.finish === undefined) feed.follow(aheadTokens(feed));
  }

  gather({ sequences, prices, rivalChances, drained }: Round): boolean {
    const awaited: RemoteFeed[] = [];
    let [gain, weightedMs, rows] = [0, 0, 0];
    for (const [index, sequence] of sequences.entries()) {
      const feed = this.feedOf(sequence);
      feed.settle();
      const untold = sequence.length - feed.followedLength;
      if (untold >= (feed.acceptance.rate > prices.row / 2 ? 1 : PROBE_TOKENS)) feed.follow(aheadTokens(feed));
      rows += feed.guessCount;
      const own = feed.owing && rows < prices.roomRows ? nextDraftGain(feed, rivalChances[index] as number, prices) : 0;
      // While a step runs, a drafter that keeps up has a use whatever it has sent so far, if it guesses that step's token.
      const worth = drained || feed.tokenMs === undefined ? own : Math.max(0, feed.acceptance.rate ** 2 - prices.row);
      if (worth === 0) continue;
      gain += worth;
      weightedMs += worth * (feed.tokenMs as number);
      awaited.push(feed);
    }
    if (gain === 0) return false;
    const tokenMs = weightedMs / gain;
    if (!drained) return gain > prices.ofMs(prices.stallMs + Math.max(0, tokenMs - prices.plainStepMs));
    return (
      gain > prices.ofMs(tokenMs) &&
      this.#wait(awaited, Math.min(PATIENCE * tokenMs, gain / prices.tokensPerMs) + tokenMs)
    );
  }

  override onPlanned(): void {
    super.onPlanned();
    clearTimeout(this.#timer);
    this.#timer = this.#waitingSinceMs = undefined;
  }

  override close(): void {
    super.close();
    this.onPlanned();
  }

  protected newFeed(source: Source, sequence: Sequence): RemoteFeed {
    return new RemoteFeed(source, sequence, () => this.#endWait());
  }

  #wait(awaited: readonly RemoteFeed[], patienceMs: number): boolean {
    if (this.#timer !== undefined) return true;
    const waitMs = Math.min(patienceMs, MAX_WAIT_MS - this.spentMs);
    if (waitMs <= 0) return false;
    this.#waitingSinceMs ??= performance.now();
    this.#timer = setTimeout(() => {
      if (waitMs === patienceMs) for (const feed of awaited) feed.giveUp(waitMs);
      this.#endWait();
    }, Math.ceil(waitMs));
    return true;
  }

  #endWait(): void {
    if (this.#timer === undefined) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.spentMs = performance.now() - (this.#waitingSinceMs as number);
    this.#wake();
  }
}

function aheadTokens({ acceptance, guessCount }: Feed): number {
  const likelyTokens = Math.ceil(Math.log(LEAST_AHEAD_CHANCE) / Math.log(acceptance.rate));
  return Math.min(guessCount + likelyTokens + 1, MAX_AHEAD_TOKENS);
}
