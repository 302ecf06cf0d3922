import { startEngine } from "@slipstream/engine";
import { startGateway } from "@slipstream/gateway";
import { Clients } from "@slipstream/gateway/testing";
import { afterAll } from "vitest";

/** An engine behind a gateway in this process, with a client for each API, until the file ends. */
export async function serveEngine(options, load?) {
  const engine = await startEngine({ device: "cpu", threads: 1, kvCacheTokens: 4096, ...options }, load);
  const logger = { info() {}, error: console.error };
  const gateway = await startGateway({ service: engine, host: "127.0.0.1", port: 0, grpcPort: 0, logger });
  const clients = new Clients(gateway);
  afterAll(async () => {
    clients.close();
    await gateway.close(0);
    engine.close();
  });
  return { engine, gateway, clients, ask: (way, fields) => clients.ask(way, fields) };
}
