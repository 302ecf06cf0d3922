import { Child } from "@slipstream/cluster/local";
import { SlipstreamError } from "@slipstream/protocol";
import type { Command } from "commander";
import { draftModelOf } from "../../flags/draft-source.ts";
import { variableOf } from "../../flags/environment.ts";
import { DEFAULT_HOST } from "../../flags/network.ts";
import { writeLogLine } from "../../logger.ts";
import { ERROR_PREFIX } from "../../output.ts";
import type { ClusterFlags } from "../cluster.ts";
import { type DraftWorkerFlags, draftWorkerCommand } from "../draft-worker.ts";
import { type WorkerFlags, workerCommand } from "../worker.ts";

/** The part of the machine that goes to draft workers, where there are any. */
const DRAFT_SHARE = 0.25;
const ANY_LOCAL_PORT = { host: DEFAULT_HOST, port: 0 };

export interface RoleProcess {
  readonly child: Child;
  /** Resolves when it says that it is ready. */
  readonly ready: Promise<void>;
  /** Resolves when it ends, to its own last word if it had one. */
  readonly failure: Promise<SlipstreamError>;
}

/** Each has the cluster's flags, and an equal share of what draft workers leave of the machine. */
export function spawnWorkers(
  model: string,
  flags: ClusterFlags,
  brokers: { nats: string; redis: string },
): RoleProcess[] {
  const drafted = draftModelOf(flags) !== undefined;
  const machineShare = ((flags.machineShare ?? 1) * (drafted ? 1 - DRAFT_SHARE : 1)) / flags.workers;
  const own = { machineShare, drainTimeout: 0, draft: drafted ? "lookup" : flags.draft };
  const workerFlags: WorkerFlags = { ...flags, ...brokers, ...ANY_LOCAL_PORT, ...own };
  return Array.from({ length: flags.workers }, () => spawnRole(workerCommand(), model, workerFlags));
}

/** The flags that size or describe the target do not apply to them. */
export function spawnDraftWorkers(target: string, flags: ClusterFlags, natsUrl: string): RoleProcess[] {
  const model = draftModelOf(flags);
  if (model === undefined) return [];
  const { logLevel, device, kvCacheDtype, randomWeights, draftQuantize: quantize, draftWorkers = 1 } = flags;
  const draftFlags: DraftWorkerFlags = {
    ...{ ...ANY_LOCAL_PORT, logLevel, device, kvCacheDtype, randomWeights, quantize },
    for: flags.name ?? target,
    nats: natsUrl,
    machineShare: ((flags.machineShare ?? 1) * DRAFT_SHARE) / draftWorkers,
  };
  return Array.from({ length: draftWorkers }, () => spawnRole(draftWorkerCommand(), model, draftFlags));
}

function spawnRole(command: Command, model: string, flags: object): RoleProcess {
  let lastError: string | undefined;
  let markReady = () => {};
  const ready = new Promise<void>((resolve) => {
    markReady = resolve;
  });
  const child = new Child({
    command: process.execPath,
    args: [...process.execArgv, ...process.argv.slice(1, 2), command.name(), "--", model],
    env: environmentOf(command, flags),
    onLine(line, stream) {
      if (stream === "stdout") markReady();
      else if (line.startsWith(ERROR_PREFIX)) lastError = line.slice(ERROR_PREFIX.length);
      else writeLogLine(`${line}\n`);
    },
  });
  const failureOf = (how: string) =>
    new SlipstreamError("unavailable", lastError ?? `a ${command.name()} ended ${how}`);
  return { child, ready, failure: child.ended.then(failureOf) };
}

/** Flags travel in the environment, which other users cannot read, since some of them hold passwords. */
function environmentOf(command: Command, flags: object): NodeJS.ProcessEnv {
  const values = new Map(Object.entries(flags));
  const variables = command.options.map((option) => [
    variableOf(option),
    values.get(option.attributeName())?.toString(),
  ]);
  return { ...process.env, ...Object.fromEntries(variables) };
}
