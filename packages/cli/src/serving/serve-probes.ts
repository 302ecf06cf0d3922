import { createServer } from "node:http";
import { answerProbe, type Probes } from "@slipstream/protocol";
import type { RoleFlags } from "../flags/network.ts";
import { listen } from "./listen.ts";

/** Resolves to their URL. They are served for as long as the process lives, and do not keep it alive. */
export async function serveProbes({ host, port }: RoleFlags, probes: Probes): Promise<string> {
  const server = createServer((request, response) => {
    if (!answerProbe(request, response, probes)) response.writeHead(404).end();
  });
  server.unref().on("connection", (socket) => socket.unref());
  return `http://${await listen(server, host, port, "--port")}`;
}
