import { once } from "node:events";
import { type AddressInfo, isIPv6, type Server } from "node:net";
import { listenFailure, type Probes } from "@slipstream/protocol";
import type { Authenticate } from "./api-keys.ts";
import type { Logger } from "./failure.ts";
import type { RequestPath } from "./path/request-path.ts";

/** What the HTTP and gRPC adapters are given. */
export interface AdapterContext {
  readonly path: RequestPath;
  readonly probes: Probes;
  readonly authenticate: Authenticate;
  readonly logger: Logger;
}

export interface Listener {
  /** `host:port`, with the port that was bound. */
  readonly address: string;
  /** Stops listening, and resolves when the last connection has ended. */
  close(): Promise<void>;
  /** Cuts the connections that are left. */
  destroy(): void;
}

/** Room for thousands of clients that connect at once. */
const LISTEN_BACKLOG = 4096;

/** Makes a server listen, and returns its `host:port`. */
export async function bind(server: Server, host: string, port: number, portFlag: string): Promise<string> {
  await once(server.listen({ host, port, backlog: LISTEN_BACKLOG }), "listening").catch((error: unknown) => {
    throw listenFailure(error, host, port, portFlag);
  });
  return `${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
}
