import type { StepResult } from "@slipstream/kernels";
import type { CostRates, TokenLogprobs } from "@slipstream/protocol";
import type { PoolShape } from "../cache/block-pool.ts";
import { type Pace, Pacer } from "../cost/pacer.ts";
import { costRates } from "../cost/rates.ts";
import type { AttentionShape } from "../cost/work.ts";
import type { Limits } from "../options.ts";
import { findVictim, type Holding } from "./fair-shares.ts";
import type { Resident } from "./resident.ts";
import { addCounts, Residents } from "./residents.ts";
import type { Sequence } from "./sequence.ts";
import { type PlannedSpan, type Step, StepBuilder } from "./step.ts";
import { WaitingQueue } from "./waiting-queue.ts";

export interface SchedulerOptions extends Limits {
  /** Each must hold the longest sequence that is added. */
  readonly pools: readonly PoolShape[];
  readonly attention: AttentionShape;
  /** The output length that admission leaves room for, until finished requests have shown the usual one. */
  readonly expectedOutputTokens: number;
}

/** The drafts to verify after each resident's next token. With a token for every decode, they fit in a step. */
export type StepDrafts = ReadonlyMap<Resident, readonly number[]>;

/**
 * Decides what each step computes, and applies its result. It is synchronous and does no I/O. A step may be planned
 * before the one ahead of it is committed; steps are submitted and committed in the order planned.
 */
export class Scheduler {
  readonly residents: Residents;
  readonly waiting: WaitingQueue;
  stepsInFlight = 0;
  preemptions = 0;
  /** Counts from the start. */
  readonly drafts = { proposed: 0, accepted: 0 };
  /** Whether the last admission that was tried found no room. */
  crowded = false;
  /** The sequence that it was, while that waits. */
  #blocked: Sequence | undefined;
  readonly #capacity: Holding;
  readonly #step: StepBuilder;
  readonly #pacer: Pacer;
  readonly #attention: AttentionShape;

  constructor(options: SchedulerOptions) {
    this.residents = new Residents(options.pools, options.maxSlots, options.expectedOutputTokens);
    this.waiting = new WaitingQueue(options.maxWaiting);
    this.#capacity = { slots: options.maxSlots, blocks: Math.max(...options.pools.map(({ blocks }) => blocks)) };
    this.#step = new StepBuilder(options, options.attention);
    this.#pacer = new Pacer(options.targetStepMs);
    this.#attention = options.attention;
  }

  rates(): CostRates {
    return costRates(this.#pacer.costs, this.#attention);
  }

  get idle(): boolean {
    return this.residents.count === 0 && this.waiting.length === 0;
  }

  /** Throws a refusal, or returns the sequence, if any, that lost its place to this one and must be refused. */
  add(sequence: Sequence): Sequence | undefined {
    return this.waiting.add(sequence);
  }

  /** Takes back a sequence that was removed. It goes first, and is never refused. */
  resume(sequence: Sequence): void {
    this.waiting.resume(sequence);
  }

  /** Frees all that the sequence holds. No later step includes it, and the steps in flight add nothing to it. */
  remove(sequence: Sequence): void {
    const resident = this.residents.of(sequence);
    if (resident !== undefined) this.residents.release(resident);
    else this.waiting.remove(sequence);
    if (this.#blocked === sequence) this.#blocked = undefined;
  }

  /** Running streams get their next token first. Prompts fill what is left of the step's tokens and time. */
  plan(drafts?: StepDrafts): Step | undefined {
    if (this.#blocked !== undefined && this.waiting.isShared) this.#reclaimFor(this.#blocked);
    const residents = this.residents.inOrder();
    const prefilling = this.#planDecodes(residents, drafts);
    const pace = prefilling.length + this.waiting.length > 0 ? this.#pacer.pace(this.#step.work) : undefined;
    if (prefilling.every((resident) => resident.released || this.#planChunk(resident, pace))) {
      this.#admitWaiting(residents, pace);
    }
    const step = this.#step.finish(pace !== undefined);
    if (step !== undefined) this.stepsInFlight++;

    return step;
  }

  commit(step: Step, result: StepResult): void {
    this.stepsInFlight--;
    this.#pacer.observe(step.work, result.busyMs, step.paced);
    let output = 0;
    for (const span of step.spans) {
      if (!span.resident.released) this.#commitSpan(span, result, output);
      output += span.scores + (span.samples ? 1 : 0) + span.drafts.length;
    }
  }

  /** Returns the residents that are still in their prompts. Takes those that it preempts off the end of `residents`. */
  #planDecodes(residents: Resident[], drafts: StepDrafts | undefined): Resident[] {
    const prefilling: Resident[] = [];
    for (const resident of residents) {
      if (resident.verifying || resident.plannedTokens >= resident.sequence.inputEnd) continue;
      if (!resident.decoding) prefilling.push(resident);
      else if (!this.#step.full) {
        while (!resident.released && resident.reachableTokens <= resident.plannedTokens) {
          this.#preempt(residents.pop() as Resident);
        }
        if (!resident.released)
          this.#step.addSpan(resident, 1, drafts?.get(resident)?.slice(0, resident.roomForDrafts));
      }
    }
    return prefilling;
  }

  /** Preempts one sequence of a tenant that both holds more than the claimant's, and has been served more. */
  #reclaimFor(claimant: Sequence): void {
    const ahead = this.residents.inOrder().filter(({ sequence }) => !this.waiting.isBehind(sequence, claimant));
    const victim = findVictim(claimant, ahead, this.#capacity);
    if (victim === undefined) return;
    this.#preempt(victim);
    this.#blocked = undefined;
  }

  /** Its full blocks stay cached for as long as nothing needs them, so it may not have to compute them again. */
  #preempt(resident: Resident): void {
    this.residents.release(resident);
    this.resume(resident.sequence);
    this.preemptions++;
  }

  /** Returns whether the step has room for another chunk after this one. */
  #planChunk(resident: Resident, pace: Pace | undefined): boolean {
    const step = this.#step;
    if (step.full) return false;
    const wanted = Math.min(resident.longestChunk(step.outputsLeft), step.tokensLeft);
    const chunk = { start: resident.plannedTokens, maxTokens: wanted, scored: resident.sequence.scoring };
    const tokens = pace === undefined ? wanted : this.#pacer.chunkTokens(step.work, pace, chunk);
    if (tokens > 0) step.addSpan(resident, tokens);
    return tokens === wanted && !step.full;
  }

  #admitWaiting(residents: readonly Resident[], pace: Pace | undefined): void {
    if (this.waiting.length === 0 || this.#step.full) return;
    let reservedBlocks = this.residents.reservedBlocks(residents);
    for (const sequence of this.waiting.inTurn()) {
      const admitted = this.residents.admit(sequence, reservedBlocks);
      this.crowded = admitted === "no-room";
      this.#blocked = this.crowded ? sequence : undefined;
      if (admitted === "no-room") return;
      if (admitted === "awaits-prefix") continue;
      this.waiting.admitted(sequence, sequence.length - admitted.plannedTokens);
      if (!this.#planChunk(admitted, pace)) return;
      reservedBlocks = addCounts(reservedBlocks, this.residents.reservedBlocks([admitted]));
    }
  }

  #commitSpan(span: PlannedSpan, result: StepResult, firstOutput: number): void {
    const { resident, end, scores, samples } = span;
    const { sequence } = resident;
    for (let output = firstOutput; output < firstOutput + scores; output++) {
      sequence.promptLogprobs.push(readLogprobs(result, output, sequence.request.topLogprobs ?? 0));
    }
    if (samples) this.#commitSamples(span, result, firstOutput + scores);
    this.residents.confirm(resident, samples ? sequence.length - 1 : end);
    if (sequence.done) this.residents.release(resident);
    if (samples || sequence.done) sequence.onProgress();
  }

  /** Keeps each sampled token while the drafts before it were right: those are the tokens that no drafts would give. */
  #commitSamples({ resident, drafts }: PlannedSpan, result: StepResult, firstOutput: number): void {
    const { sequence } = resident;
    const { topLogprobs } = sequence.request;
    let accepted = 0;
    for (let output = firstOutput; sequence.finish === undefined; output++) {
      const token = result.tokens[output] as number;
      sequence.append(token);
      this.waiting.served(sequence, 1);
      if (topLogprobs !== undefined) sequence.unreadLogprobs.push(readLogprobs(result, output, topLogprobs));
      if (accepted === drafts.length || token !== drafts[accepted]) break;
      accepted++;
    }
    if (drafts.length === 0) return;
    resident.verifying = false;
    resident.plannedTokens = sequence.length - 1;
    for (const counts of [this.drafts, sequence.unreadDrafts]) {
      counts.proposed += drafts.length;
      counts.accepted += accepted;
    }
  }
}

function readLogprobs(result: StepResult, output: number, topCount: number): TokenLogprobs {
  const first = output * result.topStride;
  const top = [];
  for (let index = first; index < first + topCount; index++) {
    top.push({ token: result.topTokens[index] as number, logprob: result.topLogprobs[index] as number });
  }
  return { logprob: result.logprobs[output] as number, top };
}
