import type { ModelCard } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import { GUESSED_RATES, meanRates } from "./cost.ts";
import type { RemoteWorker } from "./remote-worker.ts";

/** A model's name, and its workers. */
export interface Listing {
  /** What new requests are tokenised for and checked against. */
  readonly card: ModelCard;
  /** Whether any worker takes new requests. */
  readonly ready: boolean;
  /** Oldest first, with those that drain or have another tokenizer. */
  readonly workers: readonly RemoteWorker[];
}

/** The live workers, and the models that they have served. */
export class Roster {
  readonly #workers = new Map<string, RemoteWorker>();
  readonly #listings = new Map<string, Listing>();

  worker(id: string): RemoteWorker | undefined {
    return this.#workers.get(id);
  }

  workers(): RemoteWorker[] {
    return [...this.#workers.values()];
  }

  listing(name: string): Listing | undefined {
    return this.#listings.get(name);
  }

  listings(): Listing[] {
    return [...this.#listings.values()];
  }

  /** Adds a worker, or takes note that it has begun to drain. */
  update(worker: RemoteWorker): void {
    this.#workers.set(worker.id, worker);
    this.#relist(worker.model);
  }

  remove(worker: RemoteWorker): void {
    this.#workers.delete(worker.id);
    this.#relist(worker.model);
  }

  /** Workers of one kind share the mean of their rates, so that noise in their timings does not steer requests. */
  poolRates(): void {
    for (const listing of this.#listings.values()) poolRates(listing.workers);
  }

  /** Token ids mean nothing under another tokenizer, so a name's oldest worker decides who else may serve it. */
  #relist(changed: ModelCard): void {
    const workers = this.workers().filter(({ model }) => model.name === changed.name);
    const staying = workers.filter(({ state }) => state !== "draining").map(({ model }) => model);
    const oldest = staying[0] ?? changed;
    const contexts = staying.filter(({ textHash }) => textHash === oldest.textHash).map((card) => card.maxModelTokens);
    const card = { ...oldest, maxModelTokens: Math.max(oldest.maxModelTokens, ...contexts) };
    this.#listings.set(changed.name, { card, ready: staying.length > 0, workers });
    poolRates(workers);
  }
}

function poolRates(workers: readonly RemoteWorker[]): void {
  const meanOf = (some: readonly RemoteWorker[]) => meanRates(some.flatMap(({ ownRates }) => ownRates ?? []));
  const untimed = meanOf(workers) ?? GUESSED_RATES;
  for (const kind of new Set(workers.map((worker) => worker.kind))) {
    const equals = workers.filter((worker) => worker.kind === kind);
    const rates = meanOf(equals) ?? untimed;
    for (const worker of equals) worker.rates = rates;
  }
}
