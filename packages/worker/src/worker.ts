import { type BusOptions, WorkerLink } from "@slipstream/cluster";
import type { EngineLoad } from "@slipstream/engine";
import { SlipstreamError, type TokenService } from "@slipstream/protocol";
import { LeasedWork } from "./leased-work.ts";

export interface WorkerOptions extends BusOptions {
  /** Stays the caller's to close, after the worker. */
  readonly engine: TokenService & { load(): Pick<EngineLoad, "running" | "waiting"> };
}

export interface Worker {
  /** New at each start. */
  readonly id: string;
  readonly connected: boolean;
  /** Leaves the cluster. Gateways resume its streams on other workers. */
  close(): Promise<void>;
}

/** Offers an engine to the cluster. Resolves after one try at NATS, which may also come up later. */
export async function startWorker({ engine, natsUrl, logger }: WorkerOptions): Promise<Worker> {
  const [model] = engine.models();
  if (!model) throw new SlipstreamError("unavailable", "the engine has stopped");
  const link = new WorkerLink({
    natsUrl,
    logger,
    model,
    textFiles: await model.textFiles(new AbortController().signal),
    sequences: () => {
      const { running, waiting } = engine.load();
      return running + waiting;
    },
    openLease: (replies) => new LeasedWork(engine, replies),
  });
  await link.open();
  return link;
}
