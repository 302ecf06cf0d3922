import type { TokenRequest } from "@slipstream/protocol";
import type { AttemptId, ModelCard, Order, Result } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import type { Body } from "../bus/bus.ts";
import { Outbox } from "../bus/outbox.ts";
import { MAX_SILENT_BEATS } from "../timing.ts";
import { toStart } from "../wire.ts";
import { Attempt, type Outcome } from "./attempt.ts";

const NO_ORDER: Order = { start: undefined, cancel: undefined, renewal: undefined };

/** A worker as one gateway sees it: what it serves, how busy it is, and this gateway's attempts there. */
export class RemoteWorker {
  readonly id: string;
  readonly model: ModelCard;
  readonly #send: (body: Body) => void;
  readonly #orders = new Outbox<Order>((orders) => this.#send({ orders: { orders } }));
  /** By stream. */
  readonly #attempts = new Map<number, Attempt>();
  #othersSequences = 0;
  #silentBeats = 0;

  constructor(id: string, model: ModelCard, send: (body: Body) => void) {
    this.id = id;
    this.model = model;
    this.#send = send;
  }

  /** Other gateways' share is as old as the last announcement. Ours is exact, so that a burst spreads out. */
  get load(): number {
    return this.#othersSequences + this.#attempts.size;
  }

  announced(sequences: number): void {
    this.#silentBeats = 0;
    this.#othersSequences = Math.max(0, sequences - this.#attempts.size);
  }

  start(id: AttemptId, request: TokenRequest): Attempt {
    const attempt = new Attempt(id, request.generated.length, (cancel) => {
      this.#attempts.delete(id.stream);
      if (cancel) this.#orders.push({ ...NO_ORDER, cancel: id });
    });
    this.#attempts.set(id.stream, attempt);
    this.#orders.push({ ...NO_ORDER, start: toStart(id, request) });
    return attempt;
  }

  receive(results: readonly Result[]): void {
    this.#silentBeats = 0;
    for (const result of results) {
      const attempt = this.#attempts.get(result.stream);
      if (attempt?.id.attempt === result.attempt) attempt.receive(result);
    }
  }

  requestText(): void {
    this.#send({ textRequest: {} });
  }

  /** Renews the leases, and says whether the worker still counts as alive. */
  beat(): boolean {
    const held = Array.from(this.#attempts.values(), (attempt) => attempt.id);
    if (held.length > 0) this.#orders.push({ ...NO_ORDER, renewal: { held } });
    return ++this.#silentBeats <= MAX_SILENT_BEATS;
  }

  /** The cancels are sent even to a silent worker: if it was only frozen, they are waiting when it wakes. */
  abandonAll(outcome: Outcome): void {
    for (const attempt of this.#attempts.values()) attempt.abandon(outcome);
    this.#orders.flush();
  }
}
