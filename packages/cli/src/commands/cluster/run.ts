import { setTimeout as sleep } from "node:timers/promises";
import { type ClusterClient, connectCluster } from "@slipstream/cluster";
import {
  type Child,
  durableRedis,
  type LocalServer,
  NATS,
  requireProgram,
  SERVERS,
  startServer,
  takeDataFolder,
} from "@slipstream/cluster/local";
import { chooseDevice } from "@slipstream/kernels";
import { isBuilt } from "@slipstream/kernels/build";
import { SlipstreamError } from "@slipstream/protocol";
import { ensureAddon } from "../../ensure-addon.ts";
import { fetchModel } from "../../fetch-model.ts";
import { draftModelOf } from "../../flags/draft-source.ts";
import { createLogger } from "../../logger.ts";
import { prepareWeights } from "../../model-options.ts";
import { serveApi } from "../../serving/serve-api.ts";
import type { ClusterFlags } from "../cluster.ts";
import { type RoleProcess, spawnDraftWorkers, spawnWorkers } from "./processes.ts";
import { assignSeats, visibleGpus } from "./seats.ts";

const POLL_MS = 10;

interface Brokers {
  readonly nats: LocalServer;
  readonly redis: LocalServer;
  readonly dataFolder: string;
}

/** This process is the gateway. It serves for as long as NATS and any one worker live. */
export async function runCluster(model: string, flags: ClusterFlags): Promise<void> {
  for (const server of SERVERS) requireProgram(server);
  const dataFolder = await takeDataFolder(flags.dataDir);
  const gpus = await prepareModels(model, flags);
  const starts = [startServer(NATS), startServer(durableRedis(dataFolder))] as const;
  try {
    const [nats, redis] = await Promise.all(starts);
    await runRoles(model, flags, gpus, { nats, redis, dataFolder });
  } finally {
    // One that has started would keep this process alive after the other has failed to.
    await Promise.allSettled(starts.map(async (start) => (await start).child.stop()));
  }
}

/** Builds, downloads and packs once, with one progress bar, and not in every worker. Resolves to the cards to use. */
async function prepareModels(model: string, flags: ClusterFlags): Promise<string[]> {
  await ensureAddon();
  const gpus = flags.device !== "cpu" && isBuilt("cuda") ? visibleGpus() : [];
  // CUDA is asked only where no card is listed, since asking takes some of a card's memory.
  await prepareWeights(model, flags, gpus.length > 0 ? "cuda" : chooseDevice(flags.device).device);
  const draftModel = draftModelOf(flags);
  if (draftModel !== undefined) await fetchModel(draftModel, { weights: !flags.randomWeights });
  return gpus;
}

async function runRoles(model: string, flags: ClusterFlags, gpus: readonly string[], brokers: Brokers): Promise<void> {
  const { nats, redis, dataFolder } = brokers;
  const seats = assignSeats(gpus, flags.workers, draftModelOf(flags) === undefined ? 0 : (flags.draftWorkers ?? 1));
  const logger = createLogger(flags.logLevel);
  // Where no request would look a prefix up, no worker spends time on publishing its cache.
  const placementUrl = flags.workers > 1 && flags.routing === "cache" ? redis.url : undefined;
  const workers = spawnWorkers(model, flags, { nats: nats.url, redis: placementUrl }, seats.workers);
  let draftWorkers: RoleProcess[] = [];
  let service: ClusterClient | undefined;
  let stopping = false;
  try {
    const natsFailure = failureOf(nats.child, NATS.command);
    service = await connectCluster({ natsUrl: nats.url, redisUrl: placementUrl, routing: flags.routing, logger });
    await allJoined(service, workers, natsFailure);
    // After the workers, whose tokenizer they check theirs against.
    draftWorkers = spawnDraftWorkers(model, flags, nats.url, seats.draftWorkers);
    await allReady(draftWorkers);
    for (const { child, failure } of [...workers, ...draftWorkers]) {
      void failure.then(({ message }) => stopping || logger.error({ workerPid: child.pid }, message));
    }
    const losses = Promise.all(workers.map(({ failure }) => failure));
    const lastLoss = losses.then(() => new SlipstreamError("unavailable", "every worker has ended"));
    await serveApi({
      service,
      redisUrl: redis.url,
      onListening: () => logger.info({}, `batches are kept in ${dataFolder}`),
      fleet: service.fleet.bind(service),
      model: service.models()[0],
      flags,
      logger,
      fault: Promise.race([natsFailure, lastLoss]),
    });
  } finally {
    stopping = true;
    await service?.close();
    await Promise.all([...workers, ...draftWorkers].map(({ child }) => child.stop()));
  }
}

async function failureOf(server: Child, name: string): Promise<SlipstreamError> {
  return new SlipstreamError("unavailable", `${name} ended ${await server.ended}`);
}

/** Throws if a worker or a server ends first. */
async function allJoined(service: ClusterClient, workers: RoleProcess[], serverFailure: Promise<SlipstreamError>) {
  let failure: SlipstreamError | undefined;
  void Promise.race([serverFailure, ...workers.map((worker) => worker.failure)]).then((first) => {
    failure = first;
  });
  while (service.workerCount < workers.length) {
    await sleep(POLL_MS);
    if (failure) throw failure;
  }
}

/** Throws if one ends first. */
async function allReady(processes: RoleProcess[]): Promise<void> {
  for (const { ready, failure } of processes) {
    const error = await Promise.race([ready, failure]);
    if (error) throw error;
  }
}
