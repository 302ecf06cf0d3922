import { Child } from "@slipstream/cluster/local";
import { SlipstreamError } from "@slipstream/protocol";
import { variableOf } from "../../flags/environment.ts";
import { DEFAULT_HOST } from "../../flags/network.ts";
import { writeLogLine } from "../../logger.ts";
import { ERROR_PREFIX } from "../../output.ts";
import type { ClusterFlags } from "../cluster.ts";
import { type WorkerFlags, workerCommand } from "../worker.ts";

export interface WorkerProcess {
  readonly child: Child;
  /** Resolves when it ends, to its own last word if it had one. */
  readonly failure: Promise<SlipstreamError>;
}

/** Runs `slipstream worker` with the cluster's flags, and an equal share of the machine. */
export function spawnWorker(
  model: string,
  flags: ClusterFlags,
  brokers: { nats: string; redis: string },
): WorkerProcess {
  const machineShare = (flags.machineShare ?? 1) / flags.workers;
  let lastError: string | undefined;
  const child = new Child({
    command: process.execPath,
    args: [...process.execArgv, ...process.argv.slice(1, 2), "worker", "--", model],
    env: environmentOf({ ...flags, ...brokers, host: DEFAULT_HOST, port: 0, drainTimeout: 0, machineShare }),
    onLine(line, stream) {
      if (line.startsWith(ERROR_PREFIX)) lastError = line.slice(ERROR_PREFIX.length);
      else if (stream === "stderr") writeLogLine(`${line}\n`);
    },
  });
  const failure = child.ended.then((how) => new SlipstreamError("unavailable", lastError ?? `a worker ended ${how}`));
  return { child, failure };
}

/** Flags travel in the environment, which other users cannot read, since some of them hold passwords. */
function environmentOf(flags: WorkerFlags): NodeJS.ProcessEnv {
  const variables = workerCommand().options.map((option) => {
    const value = flags[option.attributeName() as keyof WorkerFlags];
    return [variableOf(option), value?.toString()];
  });
  return { ...process.env, ...Object.fromEntries(variables) };
}
