import { access, constants, stat, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import {
  findingsOf,
  type Results,
  readResults,
  renderHtmlReport,
  renderResultsText,
  resultsReport,
  runLoadTest,
} from "@slipstream/loadtest";
import { SlipstreamError } from "@slipstream/protocol";
import { print } from "../../output.ts";
import { stopSignal } from "../../stop-signal.ts";
import type { LoadFlags } from "./flags.ts";
import { planFromFlags } from "./plan.ts";
import { showProgress } from "./progress.ts";

const STANDARD_OUTPUT = "-";

export async function runLoad(flags: LoadFlags): Promise<void> {
  await checkOutputs(flags);
  const runs = flags.from ? await Promise.all(flags.from.map(readSaved)) : [await measure(flags)];
  const json = JSON.stringify(runs[0], null, 2);
  const text = renderResultsText(runs);
  if (flags.json === STANDARD_OUTPUT) {
    process.stderr.write(`${text}\n`);
    print(json);
  } else {
    print(text);
    if (flags.json) await writing(flags.json, (path) => writeFile(path, `${json}\n`));
  }
  if (flags.html) {
    const page = renderHtmlReport(resultsReport(runs));
    await writing(flags.html, (path) => writeFile(path, page));
  }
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

/** Before the run, so that a slip in a path costs neither its results nor an input file. */
async function checkOutputs({ json, html, prompts, from = [] }: LoadFlags): Promise<void> {
  const taken = [...from, ...(prompts ? [prompts] : [])].map((path) => resolve(path));
  for (const output of [json === STANDARD_OUTPUT ? undefined : json, html]) {
    if (!output) continue;
    await writing(output, async (path) => {
      if (taken.includes(resolve(path))) throw new Error("another flag names the same file");
      const existing = await stat(path).catch(() => undefined);
      if (existing?.isDirectory()) throw new Error("it is a folder");
      await access(existing ? path : dirname(path), constants.W_OK);
    });
    taken.push(resolve(output));
  }
}

async function writing(path: string, action: (path: string) => Promise<void>): Promise<void> {
  await action(path).catch((cause: Error) => {
    throw new SlipstreamError("invalid_argument", `cannot write ${path}: ${cause.message}`, { cause });
  });
}
