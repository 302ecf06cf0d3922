import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { BlockList, isIPv6 } from "node:net";
import { SlipstreamError } from "./error.ts";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

/** What every role tells an orchestrator. A check gives the reason that it fails, or nothing if it passes. */
export interface Probes {
  /** `/healthz`: failing asks for a restart. */
  live(): string | undefined;
  /** `/readyz`: failing asks for no new traffic. */
  ready(): string | undefined;
  /** Answers `/metrics`. */
  readonly metrics?: RequestListener;
}

/** Answers the request if it is a probe, and says whether it was. */
export function answerProbe(request: IncomingMessage, response: ServerResponse, probes: Probes): boolean {
  const path = request.url?.split("?", 1)[0];
  if (path === "/metrics" && probes.metrics !== undefined) {
    probes.metrics(request, response);
    return true;
  }
  // Clients of vLLM wait for /health before they send anything.
  const asksReady = path === "/readyz" || path === "/health";
  if (path !== "/healthz" && !asksReady) return false;
  const problem = probes.live() ?? (asksReady ? probes.ready() : undefined);
  response.writeHead(problem === undefined ? 200 : 503, { "content-type": "text/plain; charset=utf-8" });
  response.end(`${problem ?? "ok"}\n`);
  return true;
}

/** One line for a server that could not listen. `portFlag` is the flag that chooses its port. */
export function listenFailure(cause: unknown, host: string, port: number, portFlag: string): SlipstreamError {
  const detail = cause instanceof Error ? cause.message : String(cause);
  const message = detail.includes("EADDRINUSE")
    ? `port ${port} on ${host} is already in use; choose another with ${portFlag}`
    : `cannot listen on port ${port} of ${host}: ${detail}`;
  return new SlipstreamError("unavailable", message, { cause });
}

export function isLoopbackAddress(address: string): boolean {
  return LOOPBACK.check(address, isIPv6(address) ? "ipv6" : "ipv4");
}
