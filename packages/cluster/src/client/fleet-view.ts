import type { DraftWorkerReport, Fleet, WorkerReport } from "@slipstream/protocol";
import type { DraftOffer } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import { MAX_SILENT_BEATS } from "../timing.ts";
import type { RemoteWorker } from "./remote-worker.ts";

/** A gateway's view of the fleet, for its status page. It follows draft workers' offers for that purpose alone. */
export class FleetView {
  readonly #draftWorkers = new Map<string, { readonly report: DraftWorkerReport; silentBeats: number }>();

  hearOffer(id: string, { host, model, target, sequences, maxSequences, draftedTokens }: DraftOffer): void {
    const report = { id, host, model, atMs: Date.now(), target, sequences, maxSequences, draftedTokens };
    if (maxSequences === 0) this.#draftWorkers.delete(id);
    else this.#draftWorkers.set(id, { report, silentBeats: 0 });
  }

  beat(): void {
    for (const [id, heard] of this.#draftWorkers) {
      if (++heard.silentBeats > MAX_SILENT_BEATS) this.#draftWorkers.delete(id);
    }
  }

  describe(workers: readonly RemoteWorker[]): Fleet {
    return {
      workers: workers.flatMap((worker) => reportOf(worker) ?? []),
      draftWorkers: Array.from(this.#draftWorkers.values(), ({ report }) => report),
    };
  }
}

function reportOf({ id, model, state, lastHeard }: RemoteWorker): WorkerReport | undefined {
  const { activity, host, hardware, cacheTokens } = lastHeard.announcement;
  return activity && { id, host, model: model.name, atMs: lastHeard.atMs, state, hardware, cacheTokens, ...activity };
}
