import { hash } from "node:crypto";
import { type Constraint, invalidField, SlipstreamError } from "@slipstream/protocol";
import type { MaskSource, Sequence } from "../scheduler/sequence.ts";
import type { Answer, Opening, Query } from "./threads/messages.ts";
import type { Applicant, ThreadPool } from "./threads/pool.ts";
import type { GrammarThread } from "./threads/thread.ts";

export interface GuideHost {
  readonly pool: ThreadPool;
  readonly maskWords: number;
  /** Masks that take longer than this would keep a step waiting. */
  quickMs(): number;
  /** There may be something new to plan. */
  wake(): void;
  fail(sequence: Sequence, failure: SlipstreamError): void;
}

/** A query that is on its way, and what to do with its answer. It gives the masks, unless the request has failed. */
export interface Asked {
  readonly query: Query;
  receive(answer: Answer): Int32Array | undefined;
}

/** One sequence's place in its grammar. That follows from its output alone, so it can be rebuilt on any thread. */
export class Guide implements MaskSource, Applicant {
  readonly opening: Opening;
  readonly tenant: string;
  readonly #sequence: Sequence;
  readonly #host: GuideHost;
  #place: { readonly thread: GrammarThread; readonly cursor: number } | undefined;
  /** The sequence's length when its cursor was last sent tokens. */
  #askedLength = 0;
  /** The mask that was received last, and the length that it follows. */
  #latest: { readonly length: number; readonly mask: Int32Array } | undefined;
  #isSlow = true;

  constructor(sequence: Sequence, constraint: Constraint, host: GuideHost) {
    const { cacheSalt, stopTokens } = sequence.request;
    // Salted, or the time to the first token would tell a tenant which schemas another has used.
    const key = hash("sha256", JSON.stringify([cacheSalt, constraint.grammar]), "base64url");
    this.opening = { key, constraint, stopTokens };
    this.tenant = sequence.tenant;
    this.#sequence = sequence;
    this.#host = host;
  }

  get thread(): GrammarThread | undefined {
    return this.#place?.thread;
  }

  get isPrompt(): boolean {
    return !this.#isSlow && this.#place?.thread.isCompiling === false;
  }

  get nextMask(): Int32Array | undefined {
    return this.#latest?.length === this.#sequence.length ? this.#latest.mask : undefined;
  }

  openOn(thread: GrammarThread, settled: () => void): void {
    this.#askedLength = this.#sequence.promptTokens;
    const { query, receive } = this.ask([]);
    const cursor = thread.open(this, this.opening, query.tokens, ([answer]) => {
      receive(answer as Answer);
      settled();
    });
    this.#place = { thread, cursor };
  }

  /** For the masks of the next position, and of those after each draft. The caller sends it to `thread`. */
  ask(drafts: readonly number[]): Asked {
    const { tokens, length } = this.#sequence;
    const query = { cursor: this.#place?.cursor ?? 0, tokens: [...tokens.subarray(this.#askedLength, length)], drafts };
    this.#askedLength = length;
    return { query, receive: (answer) => this.#receive(answer, length) };
  }

  /** A sequence that is not prompt is planned only with its mask at hand, so it asks outside any step. */
  prefetch(): void {
    const { thread } = this;
    if (this.isPrompt || thread === undefined || this.#askedLength === this.#sequence.length) return;
    const { query, receive } = this.ask([]);
    thread.query([query], ([answer]) => receive(answer as Answer));
  }

  /** A step could not wait for its masks. */
  missed(): void {
    this.#isSlow = true;
  }

  lost(cause: Error | "overran" | undefined): void {
    this.#place = undefined;
    if (cause === undefined) {
      this.#host.pool.apply(this);
      return;
    }
    const { field } = this.opening.constraint;
    const problem =
      cause === "overran" ? "takes too long to compile or to apply" : `failed in its thread, with ${cause.name}`;
    this.#host.fail(this.#sequence, invalidField(field, `cannot be enforced: its grammar ${problem}`));
  }

  close(): void {
    this.#host.pool.withdraw(this);
    this.#place?.thread.closeCursor(this.#place.cursor);
    this.#place = undefined;
  }

  #receive(answer: Answer, length: number): Int32Array | undefined {
    if ("refusal" in answer) {
      const { message, field } = answer.refusal;
      this.#host.fail(this.#sequence, new SlipstreamError("invalid_argument", message, { field }));
      return undefined;
    }
    const wasPrompt = this.isPrompt;
    this.#latest = { length, mask: answer.masks.subarray(0, this.#host.maskWords) };
    this.#isSlow = answer.spentMs > this.#host.quickMs();
    // The sequence may have grown while a new cursor was opened for it.
    this.prefetch();
    if (!wasPrompt) this.#host.wake();
    return answer.masks;
  }
}
