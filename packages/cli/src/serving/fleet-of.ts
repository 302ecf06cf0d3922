import { hostname } from "node:os";
import type { Engine } from "@slipstream/engine";
import type { Fleet } from "@slipstream/protocol";

/** An engine in the gateway's own process, as a fleet of one worker. */
export function fleetOf(engine: Engine): Fleet {
  const { description: hardware, kvCacheTokens: cacheTokens } = engine.info;
  const identity = { id: `pid ${process.pid}`, host: hostname(), state: "serving", hardware, cacheTokens } as const;
  const figures = { atMs: Date.now(), ...engine.activity() };
  return { workers: engine.models().map(({ name }) => ({ ...identity, model: name, ...figures })), draftWorkers: [] };
}
