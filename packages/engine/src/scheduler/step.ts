import { type Admission, LAST_SAMPLED, type Plan, SAMPLE, SPAN, SPAN_FIELDS } from "@slipstream/kernels";
import { blocksFor } from "@slipstream/protocol";
import { type AttentionShape, Work } from "../cost/work.ts";
import type { Limits } from "../options.ts";
import type { Resident } from "./resident.ts";

/** What `commit` needs to know of a span. Its outputs are the scores, and then the sample. */
export interface PlannedSpan {
  readonly resident: Resident;
  readonly end: number;
  readonly scores: number;
  readonly samples: boolean;
}

export interface Step {
  /** Valid until the next step is planned. */
  readonly plan: Plan;
  readonly spans: readonly PlannedSpan[];
  readonly work: Work;
  /** Whether the cost model set its size. */
  readonly paced: boolean;
}

/** Packs spans end to end, into arrays that every step reuses. */
export class StepBuilder {
  work: Work;
  readonly #limits: Limits;
  readonly #attention: AttentionShape;
  readonly #spanFields: Int32Array;
  readonly #tokens: Int32Array;
  readonly #targets: Int32Array;
  #blocks = new Int32Array(0);
  #blockCount = 0;
  #spans: PlannedSpan[] = [];
  #admissions: Admission[] = [];

  constructor(limits: Limits, attention: AttentionShape) {
    this.#limits = limits;
    this.#attention = attention;
    this.#spanFields = new Int32Array(limits.maxSlots * SPAN_FIELDS);
    this.#tokens = new Int32Array(limits.maxStepTokens);
    this.#targets = new Int32Array(limits.maxStepOutputs);
    this.work = new Work(attention);
  }

  get tokensLeft(): number {
    return this.#limits.maxStepTokens - this.work.tokens;
  }

  get outputsLeft(): number {
    return this.#limits.maxStepOutputs - this.work.outputs;
  }

  get full(): boolean {
    return this.tokensLeft === 0 || this.outputsLeft === 0;
  }

  admit(resident: Resident): void {
    this.#admissions.push(resident.admission());
  }

  /** Plans the resident's next `tokenCount` positions, and takes the blocks for them. */
  addSpan(resident: Resident, tokenCount: number): void {
    const { tokens, length } = resident.sequence;
    const start = resident.plannedTokens;
    const end = start + tokenCount;
    const scores = resident.scoredIn(start, end);
    const samples = end >= length;
    const outputCount = scores + (samples ? 1 : 0);

    const fields = this.#spans.length * SPAN_FIELDS;
    this.#spanFields[fields + SPAN.slot] = resident.slot;
    this.#spanFields[fields + SPAN.start] = start;
    this.#spanFields[fields + SPAN.tokenCount] = tokenCount;
    this.#spanFields[fields + SPAN.outputCount] = outputCount;
    for (let position = start, row = this.work.tokens; position < end; position++, row++) {
      this.#tokens[row] = position < length ? (tokens[position] as number) : LAST_SAMPLED;
    }
    for (let output = 0; output < outputCount; output++) {
      const target = output < scores ? (tokens[end - outputCount + output + 1] as number) : SAMPLE;
      this.#targets[this.work.outputs + output] = target;
    }
    for (const table of resident.tables) {
      table.growTo(end);
      this.#addBlocks(table.blocks, table.firstLiveBlock(start), blocksFor(end));
    }

    resident.plannedTokens = end;
    this.work.addSpan(start, tokenCount, outputCount);
    this.#spans.push({ resident, end, scores, samples });
  }

  /** Returns the step, unless it is empty, and starts the next. */
  finish(paced: boolean): Step | undefined {
    const { work } = this;
    const spans = this.#spans;
    if (spans.length === 0) return undefined;
    const plan = {
      admissions: this.#admissions,
      spans: this.#spanFields.subarray(0, spans.length * SPAN_FIELDS),
      tokens: this.#tokens.subarray(0, work.tokens),
      blocks: this.#blocks.subarray(0, this.#blockCount),
      targets: this.#targets.subarray(0, work.outputs),
    };
    this.work = new Work(this.#attention);
    this.#spans = [];
    this.#admissions = [];
    this.#blockCount = 0;
    return { plan, spans, work, paced };
  }

  #addBlocks(table: readonly number[], from: number, to: number): void {
    const offset = this.#blockCount - from;
    this.#blockCount += to - from;
    if (this.#blockCount > this.#blocks.length) {
      const grown = new Int32Array(2 * this.#blockCount);
      grown.set(this.#blocks);
      this.#blocks = grown;
    }
    const blocks = this.#blocks;
    for (let index = from; index < to; index++) blocks[offset + index] = table[index] as number;
  }
}
