import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type BusOptions, type ClusterClient, connectCluster } from "@slipstream/cluster";
import { readConfig, readTextFiles, resolveModel } from "@slipstream/model";
import { SlipstreamError, type TextFiles } from "@slipstream/protocol";

/** Time enough for the workers that are up to answer a roll call. */
const POLL_MS = 100;
const FETCH_TIMEOUT_MS = 10_000;
/** The comings and goings of workers are the gateways' to log. */
const UNLOGGED = { info() {}, warn() {} };

/**
 * The target's tokenizer. Its workers have the last word, since they may serve it under any name. With none up yet, a
 * name that is a folder or a hub id is read instead, and any other is waited for.
 */
export async function findTargetText(target: string, { natsUrl, logger }: BusOptions): Promise<TextFiles> {
  const cluster = await connectCluster({ natsUrl, logger: UNLOGGED });
  try {
    let files = (await askWorkers(cluster, target)) ?? (await readModel(target));
    if (!files) {
      const served = cluster.models().map(({ name }) => name);
      logger.warn({ served }, `waiting for a worker that serves ${target}, to compare tokenizers`);
    }
    while (!files) files = await askWorkers(cluster, target);
    return files;
  } finally {
    await cluster.close();
  }
}

async function askWorkers(cluster: ClusterClient, target: string): Promise<TextFiles | undefined> {
  await sleep(POLL_MS);
  const served = cluster.models().find(({ name, ready }) => ready && name === target);
  return served?.textFiles(AbortSignal.timeout(FETCH_TIMEOUT_MS)).catch(notThere);
}

async function readModel(target: string): Promise<TextFiles | undefined> {
  if (!target.includes("/") && !existsSync(target)) return undefined;
  const signal = AbortSignal.timeout(FETCH_TIMEOUT_MS);
  const folder = await resolveModel(target, { weights: false, signal }).catch(notThere);
  // A folder that merely has the same name holds no config.
  const config = folder && (await readConfig(folder).catch(notThere));
  return folder && config && readTextFiles(folder);
}

function notThere(error: unknown): undefined {
  if (error instanceof SlipstreamError || error instanceof DOMException) return undefined;
  throw error;
}
