import type { ModelCard } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import type { RemoteWorker } from "./remote-worker.ts";

/** A model's name, and the workers that serve it with the tokenizer that the gateway uses for that name. */
export interface Listing {
  readonly card: ModelCard;
  /** Oldest first. Empty for a model whose workers have all gone. */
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

  add(worker: RemoteWorker): void {
    this.#workers.set(worker.id, worker);
    this.#relist(worker.model);
  }

  remove(worker: RemoteWorker): void {
    this.#workers.delete(worker.id);
    this.#relist(worker.model);
  }

  /** Token ids mean nothing under another tokenizer, so a name's oldest worker decides who else may serve it. */
  #relist(changed: ModelCard): void {
    const named = this.workers().filter(({ model }) => model.name === changed.name);
    const oldest = named[0]?.model ?? changed;
    const workers = named.filter(({ model }) => model.textHash === oldest.textHash);
    const maxModelTokens = Math.max(oldest.maxModelTokens, ...workers.map(({ model }) => model.maxModelTokens));
    this.#listings.set(changed.name, { card: { ...oldest, maxModelTokens }, workers });
  }
}
