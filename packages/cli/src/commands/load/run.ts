import {
  findingsOf,
  type Results,
  readResults,
  renderHtmlReport,
  renderResultsText,
  resultsReport,
  runLoadTest,
} from "@slipstream/loadtest";
import { checkResultFiles, deliverResult } from "../../result-files.ts";
import { stopSignal } from "../../stop-signal.ts";
import type { LoadFlags } from "./flags.ts";
import { planFromFlags } from "./plan.ts";
import { showProgress } from "./progress.ts";

export async function runLoad(flags: LoadFlags): Promise<void> {
  await checkResultFiles(flags, flags.from ?? (flags.prompts ? [flags.prompts] : []));
  const runs = flags.from ? await Promise.all(flags.from.map(readSaved)) : [await measure(flags)];
  await deliverResult(flags, {
    text: renderResultsText(runs),
    data: runs[0],
    html: () => renderHtmlReport(resultsReport(runs)),
  });
  if (!flags.from && runs.some((run) => findingsOf(run).failures.length > 0)) process.exitCode = 1;
}

async function readSaved(path: string): Promise<Results> {
  const results = await readResults(path);
  return { ...results, label: results.label || path.replace(/\.json$/, "") };
}

async function measure(flags: LoadFlags): Promise<Results> {
  const plan = await planFromFlags(flags);
  const progress = showProgress(process.stderr);
  try {
    return await runLoadTest(plan, progress, stopSignal());
  } finally {
    progress.clear();
  }
}
