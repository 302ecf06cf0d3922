import { setTimeout as sleep } from "node:timers/promises";
import { type ClusterClient, connectCluster } from "@slipstream/cluster";
import { type Child, NATS, REDIS, requireProgram, SERVERS, startServer } from "@slipstream/cluster/local";
import { SlipstreamError } from "@slipstream/protocol";
import { fetchModel } from "../../fetch-model.ts";
import { createLogger } from "../../logger.ts";
import { serveApi } from "../../serving/serve-api.ts";
import type { ClusterFlags } from "../cluster.ts";
import { spawnWorker, type WorkerProcess } from "./worker-process.ts";

const POLL_MS = 10;

/** This process is the gateway. It serves for as long as NATS and any one worker live. */
export async function runCluster(model: string, flags: ClusterFlags): Promise<void> {
  for (const server of SERVERS) requireProgram(server);
  // Once, with one progress bar, and not by every worker.
  await fetchModel(model, { revision: flags.revision, weights: !flags.randomWeights });
  const logger = createLogger(flags.logLevel);
  const [nats, redis] = await Promise.all([startServer(NATS), startServer(REDIS)]);
  const brokers = { nats: nats.url, redis: redis.url };
  const workers = Array.from({ length: flags.workers }, () => spawnWorker(model, flags, brokers));
  let service: ClusterClient | undefined;
  let stopping = false;
  try {
    const natsFailure = failureOf(nats.child, NATS.command);
    service = await connectCluster({ natsUrl: nats.url, redisUrl: redis.url, routing: flags.routing, logger });
    await allJoined(service, workers, natsFailure);
    const losses = workers.map(async ({ child, failure }) => {
      const error = await failure;
      if (!stopping) logger.error({ workerPid: child.pid }, error.message);
    });
    const lastLoss = Promise.all(losses).then(() => new SlipstreamError("unavailable", "every worker has ended"));
    await serveApi({
      service,
      model: service.models()[0],
      flags,
      logger,
      fault: Promise.race([natsFailure, lastLoss]),
    });
  } finally {
    stopping = true;
    await service?.close();
    await Promise.all(workers.map(({ child }) => child.stop()));
    await Promise.all([nats.child.stop(), redis.child.stop()]);
  }
}

async function failureOf(server: Child, name: string): Promise<SlipstreamError> {
  return new SlipstreamError("unavailable", `${name} ended ${await server.ended}`);
}

/** Throws if a worker or a server ends first. */
async function allJoined(service: ClusterClient, workers: WorkerProcess[], serverFailure: Promise<SlipstreamError>) {
  let failure: SlipstreamError | undefined;
  void Promise.race([serverFailure, ...workers.map((worker) => worker.failure)]).then((first) => {
    failure = first;
  });
  while (service.workerCount < workers.length) {
    await sleep(POLL_MS);
    if (failure) throw failure;
  }
}
