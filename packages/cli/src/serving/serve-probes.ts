import { createServer } from "node:http";
import { answerProbe, type Probes } from "@slipstream/protocol";
import type { RoleFlags } from "../flags/network.ts";
import type { Logger } from "../logger.ts";
import { startTelemetry, type Telemetry } from "../telemetry/telemetry.ts";
import { listen } from "./listen.ts";

export interface ProbeServer extends Pick<Telemetry, "close"> {
  readonly url: string;
}

/**
 * Sets up telemetry for a role that takes no requests, and serves its probes and metrics. They are served for as long
 * as the process lives, and do not keep it alive.
 */
export async function serveProbes(
  role: string,
  flags: RoleFlags,
  logger: Logger,
  probes: Probes,
): Promise<ProbeServer> {
  const { metrics, close } = await startTelemetry(role, logger);
  const server = createServer((request, response) => {
    if (!answerProbe(request, response, { ...probes, metrics })) response.writeHead(404).end();
  });
  server.unref().on("connection", (socket) => socket.unref());
  return { url: `http://${await listen(server, flags.host, flags.port, "--port")}`, close };
}
