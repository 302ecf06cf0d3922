import { chooseModel, runLocalBatch } from "@slipstream/gateway/batch";
import { SlipstreamError } from "@slipstream/protocol";
import { stopSignal } from "../../stop-signal.ts";
import type { Job } from "./job.ts";
import { newBatchId, readJournal, sortJournal, stemOf } from "./journal.ts";

/** Nobody waits between tokens, so steps are as full as they can be. */
const TARGET_STEP_MS = 600_000;

/** Appends each result to the output as it comes, and sorts them at the end. */
export async function runLocally(job: Job, model: string): Promise<void> {
  const { input, output, progress, flags } = job;
  const name = flags.name ?? model;
  checkRowsName(input.models, name);
  const stem = stemOf(input.bytes, model);
  const earlier = await readJournal(output, stem);
  const failed = [...earlier.values()].filter((entry) => entry.failed).length;
  progress.counts = { completed: earlier.size - failed, failed };
  if (earlier.size < input.rows) {
    const [first] = earlier.values();
    await runRest(job, model, first?.batchId ?? newBatchId(stem), (index) => earlier.has(index));
  }
  await sortJournal(output, stem);
}

function checkRowsName(named: readonly string[], name: string): void {
  try {
    chooseModel(named, [name]);
  } catch (cause) {
    const problem = `the rows name the model ${JSON.stringify(named[0])}, and not ${name}`;
    throw new SlipstreamError("invalid_argument", `${problem}; to run them on it, give that as --name`, { cause });
  }
}

async function runRest(
  { input, output, progress, flags }: Job,
  model: string,
  id: string,
  hasResult: (index: number) => boolean,
) {
  const { launchEngine } = await import("../../serving/launch-engine.ts");
  const { createLogger } = await import("../../logger.ts");
  const { engine } = await launchEngine(model, { ...flags, targetStepMs: flags.targetStepMs ?? TARGET_STEP_MS });
  const stopped = stopSignal();
  const faulted = new AbortController();
  void engine.fault.then((fault) => faulted.abort(fault));
  const signal = AbortSignal.any([stopped, faulted.signal]);
  progress.update(progress.counts);
  try {
    await runLocalBatch({
      ...{ id, signal, hasResult, model: flags.name ?? model, input: input.bytes },
      service: engine,
      logger: createLogger("error"),
      save({ line, failed }) {
        output.append(line);
        progress.add(failed);
      },
    });
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    engine.close();
  }
  const { completed, failed } = progress.counts;
  if (completed + failed === input.rows) return;
  const cause = signal.reason?.message ?? "the engine took no more rows";
  throw new SlipstreamError(
    "cancelled",
    `${cause}, after ${completed + failed} rows; the same command goes on from there`,
  );
}
