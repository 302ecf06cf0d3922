import { setTimeout as sleep } from "node:timers/promises";
import type { Probes, TokenService } from "@slipstream/protocol";
import type { AdapterContext, Listener } from "./adapter.ts";
import { bearerAuthentication } from "./api-keys.ts";
import type { Logger } from "./failure.ts";
import { listenGrpc } from "./grpc/server.ts";
import { listenHttp } from "./http/server.ts";
import { RequestPath } from "./path/request-path.ts";

export interface GatewayOptions {
  readonly service: TokenService;
  readonly host: string;
  /** 0 takes a free port, here and in `grpcPort`. */
  readonly port: number;
  readonly grpcPort: number;
  readonly logger: Logger;
  /** When there are any, every request but a health check must carry one. */
  readonly apiKeys?: readonly string[];
  /** Why the process should be restarted, if it should. */
  readonly live?: Probes["live"];
}

export interface Gateway {
  readonly httpUrl: string;
  readonly grpcAddress: string;
  /** Takes no more requests, and gives open ones `graceMs` to finish before they fail as `unavailable`. */
  close(graceMs?: number): Promise<void>;
}

const DEFAULT_GRACE_MS = 5000;
/** How long clients have to read their last bytes before their connections are cut. */
const LINGER_MS = 500;

/** Resolves once both APIs listen and the tokenizers of the models known so far are loaded. */
export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const { service, host, logger, apiKeys = [], live = () => undefined } = options;
  const path = new RequestPath(service);
  const probes = { live, ready: () => (path.isDraining ? "shutting down" : undefined) };
  const context: AdapterContext = { path, probes, logger, authenticate: bearerAuthentication(apiKeys) };

  const listeners: Listener[] = [];
  async function close(graceMs = DEFAULT_GRACE_MS): Promise<void> {
    await atMost(graceMs, path.drain());
    path.abortAll();
    await atMost(LINGER_MS, Promise.all(listeners.map((listener) => listener.close())));
    for (const listener of listeners) listener.destroy();
  }

  try {
    const http = await listenHttp(context, host, options.port);
    listeners.push(http);
    const grpc = await listenGrpc(context, host, options.grpcPort);
    listeners.push(grpc);
    await path.models.preload();
    return { httpUrl: `http://${http.address}`, grpcAddress: grpc.address, close };
  } catch (error) {
    await close(0);
    throw error;
  }
}

async function atMost(timeoutMs: number, work: Promise<unknown>): Promise<void> {
  const timer = new AbortController();
  await Promise.race([work, sleep(timeoutMs, undefined, { signal: timer.signal })]);
  timer.abort();
}
