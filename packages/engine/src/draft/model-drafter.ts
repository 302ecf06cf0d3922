import { setImmediate as nextTurn } from "node:timers/promises";
import type { Runner } from "@slipstream/kernels";
import { type ServedModel, SlipstreamError } from "@slipstream/protocol";
import { checkRequest } from "../check-request.ts";
import { Scheduler, type SchedulerOptions } from "../scheduler/scheduler.ts";
import { StepWatch } from "../step-watch.ts";
import { DraftSequence } from "./draft-sequence.ts";
import type { Draft, DraftSession, DraftSubject, LocalDrafter, Turn } from "./drafter.ts";

/**
 * Drafts with a small model, under each request's own sampling settings and noise. The engine's scheduler batches its
 * sequences and pages and shares their cache, by tenant. It has one step in flight at most, since the next depends on
 * what has been confirmed by then.
 */
export class ModelDrafter implements LocalDrafter {
  readonly sharesCache = false;
  /** The draft model itself. */
  readonly model: ServedModel;
  /** For people, such as "AVX-512, 2 threads". */
  readonly description: string;
  /** The sequences that it drafts for at once. Others wait until one of those is closed. */
  readonly maxSlots: number;
  readonly #runner: Runner;
  readonly #watch = new StepWatch();
  readonly #scheduler: Scheduler;
  /** What was asked since the last step was planned: how far to run ahead. */
  readonly #asked = new Map<DraftSequence, number>();
  readonly #scheduled = new Set<DraftSequence>();
  #wake: () => void = () => {};
  #closed = false;

  /** Takes over the runner, whose cache is allocated. */
  constructor(model: ServedModel, runner: Runner, options: SchedulerOptions) {
    this.model = model;
    this.description = runner.info.description;
    this.maxSlots = options.maxSlots;
    this.#runner = runner;
    this.#scheduler = new Scheduler({ ...options, maxWaiting: Number.POSITIVE_INFINITY });
  }

  /** Gives undefined for a request that is malformed, or already past this model's context. */
  open(subject: DraftSubject, onDraft: (draft: Draft) => void): DraftSession | undefined {
    if (subject.length >= this.model.maxModelTokens) return undefined;
    const sequence = new DraftSequence(subject, this.model.maxModelTokens, onDraft);
    try {
      checkRequest({ ...sequence.request, model: this.model.name }, this.model);
    } catch (error) {
      if (error instanceof SlipstreamError) return undefined;
      throw error;
    }
    return {
      follow: (aheadTokens) => {
        this.#asked.set(sequence, aheadTokens);
        this.#wake();
      },
      close: () => this.#drop(sequence),
    };
  }

  takeTurn(): Promise<Turn> | undefined {
    for (const [sequence, aheadTokens] of this.#asked) this.#follow(sequence, aheadTokens);
    this.#asked.clear();
    const step = this.#scheduler.plan();
    if (step === undefined) return undefined;
    this.#watch.submitted(step.work);
    return this.#runner.submit(step.plan).then((result) => {
      this.#watch.finished(result.busyMs);
      this.#scheduler.commit(step, result);
      return { tokens: step.work.tokens, busyMs: result.busyMs };
    });
  }

  /** For a device of its own: drafts whenever there is work. Resolves once closed, and rejects on a device fault. */
  async run(): Promise<void> {
    try {
      while (!this.#closed) {
        // Waking at the end of the event loop's turn lets all that one message asks for share a step.
        await (this.takeTurn() ?? new Promise<void>((resolve) => (this.#wake = resolve)));
        await nextTurn();
      }
    } catch (error) {
      if (!this.#closed) throw error;
    }
  }

  /** Why steps do not advance, if they do not. */
  stuck(): string | undefined {
    return this.#watch.problem();
  }

  /** With no session open, throws unless every block is accounted for. */
  audit(): void {
    this.#scheduler.residents.audit();
  }

  close(): void {
    this.#closed = true;
    this.#watch.close();
    this.#runner.close();
    this.#wake();
  }

  #follow(sequence: DraftSequence, aheadTokens: number): void {
    const { tokens, length } = sequence.subject;
    const unknown = (token: number): boolean => token >>> 0 >= this.model.vocabularySize;
    if (length >= sequence.maxLength || tokens.subarray(sequence.settledLength, length).some(unknown)) {
      this.#drop(sequence);
      return;
    }
    const firstChanged = sequence.follow(aheadTokens);
    if (firstChanged !== undefined) this.#scheduler.residents.of(sequence)?.rewind(firstChanged);
    if (!this.#scheduled.has(sequence)) this.#scheduler.add(sequence);
    this.#scheduled.add(sequence);
  }

  #drop(sequence: DraftSequence): void {
    this.#asked.delete(sequence);
    if (this.#scheduled.delete(sequence)) this.#scheduler.remove(sequence);
    this.#wake();
  }
}
