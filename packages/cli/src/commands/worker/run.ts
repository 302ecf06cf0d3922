import { createServer } from "node:http";
import { parseNatsUrl } from "@slipstream/cluster";
import { answerProbe } from "@slipstream/protocol";
import { startWorker, type Worker } from "@slipstream/worker";
import { createLogger } from "../../logger.ts";
import { print } from "../../output.ts";
import { launchEngine } from "../../serving/launch-engine.ts";
import { listen } from "../../serving/listen.ts";
import { untilStopped } from "../../serving/until-stopped.ts";
import type { WorkerFlags } from "../worker.ts";

export async function runWorker(model: string, flags: WorkerFlags): Promise<void> {
  const { address: natsAddress } = parseNatsUrl(flags.nats);
  let worker: Worker | undefined;
  // Probes are answered from the start, so that an orchestrator does not take a long download for a hang.
  const probes = await serveProbes(flags, () => {
    if (!worker) return "loading the model";
    return worker.connected ? undefined : "not connected to NATS";
  });
  const { engine, report } = await launchEngine(model, flags);
  try {
    const logger = createLogger(flags.logLevel);
    worker = await startWorker({ engine, natsUrl: flags.nats, logger });
    const lines = [`Worker ${worker.id} serving ${flags.name ?? model}`, `  HTTP  ${probes}`, `  NATS  ${natsAddress}`];
    report(logger);
    await untilStopped(() => print(lines.join("\n")), engine.fault);
  } finally {
    await worker?.close();
    engine.close();
  }
}

/** Resolves to their URL. They are served for as long as the process lives, and do not keep it alive. */
async function serveProbes({ host, port }: WorkerFlags, ready: () => string | undefined): Promise<string> {
  const server = createServer((request, response) => {
    if (!answerProbe(request, response, { live: () => undefined, ready })) response.writeHead(404).end();
  });
  server.unref().on("connection", (socket) => socket.unref());
  return `http://${await listen(server, host, port, "--port")}`;
}
