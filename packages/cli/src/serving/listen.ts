import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import { isLoopbackAddress, listenFailure, SlipstreamError } from "@slipstream/protocol";
import type { ApiFlags } from "../flags/network.ts";
import { loadAccess } from "./access.ts";

/** Resolves to the bound address, as it is written in a URL. */
export async function listen(server: Server, host: string, port: number, portFlag: string): Promise<string> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (error) {
    throw listenFailure(error, host, port, portFlag);
  }
  const { address, family, port: bound } = server.address() as AddressInfo;
  return `${family === "IPv6" ? `[${address}]` : address}:${bound}`;
}

/** Refuses an unsafe or taken address, a bad file or a bad collector now, and not after a model has been loaded. */
export async function checkApiFlags(flags: ApiFlags): Promise<void> {
  const { host, port, grpcPort, auth } = flags;
  (await import("../telemetry/otlp.ts")).checkOtlpSettings();
  const { tenantOf } = await loadAccess(flags);
  if (auth && !tenantOf && !(await isLoopback(host))) {
    const problem = `--host ${host} lets other machines in: set --api-key, or --no-auth to serve anyone`;
    throw new SlipstreamError("invalid_argument", problem);
  }
  const [http, grpc] = [createServer(), createServer()];
  try {
    await listen(http, host, port, "--port");
    await listen(grpc, host, grpcPort, "--grpc-port");
  } finally {
    http.close();
    grpc.close();
  }
}

async function isLoopback(host: string): Promise<boolean> {
  const addresses = await lookup(host, { all: true }).catch((cause: unknown) => {
    throw new SlipstreamError("invalid_argument", `--host ${host} is not an address or a known name`, { cause });
  });
  return addresses.every(({ address }) => isLoopbackAddress(address));
}
