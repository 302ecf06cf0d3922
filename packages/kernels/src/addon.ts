import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { SlipstreamError } from "@slipstream/protocol";
import type { Plan } from "./plan.ts";
import type { Program } from "./program.ts";
import type { Device, RunnerOptions } from "./runner.ts";

/** `cuda_host` runs the CUDA kernels on the host, for tests. */
export type AddonName = Device | "cuda_host";

/** A method throws at once on bad input. Otherwise the first four each give the listener one outcome, in order. */
export interface NativeRunner {
  allocateCache(blocksPerPool: readonly number[]): void;
  submit(plan: Plan, timed: boolean): void;
  poisonBlocks(pool: number, blocks: Int32Array): void;
  measureCeilings(): void;
  /** Whether the runner keeps the event loop alive. */
  keepAlive(on: boolean): void;
  close(): void;
}

export interface Addon {
  /** The listener's first outcome is the load's. An `Error` is a fault, and no outcome follows it. */
  readonly NativeRunner: new (
    program: Program,
    options: RunnerOptions,
    listener: (outcome: unknown) => void,
  ) => NativeRunner;
  availableTargets(): string[];
}

/** This code runs from packages/kernels/src, or from the bundle in dist. */
const ROOT = new URL(import.meta.url.endsWith(".ts") ? "../../../" : "../", import.meta.url);

export function addonFolder(): string {
  return process.env.SLIPSTREAM_ADDON_DIR || fileURLToPath(new URL("build/native", ROOT));
}

export function loadAddon(name: AddonName): Addon {
  const path = resolve(addonFolder(), `slipstream_${name}.node`);
  if (!existsSync(path)) {
    const remedy = name === "cuda" ? "put nvcc on the PATH and run `npm run setup`" : "run `npm run setup`";
    throw new SlipstreamError("unavailable", `the ${name} back end is not built (there is no ${path}): ${remedy}`);
  }
  return createRequire(import.meta.url)(path);
}
