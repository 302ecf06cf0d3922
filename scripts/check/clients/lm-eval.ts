/** Scores two small tasks with lm-eval, through the server and with `transformers`, and compares every answer. */
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Deployment, OFFLINE, run } from "./tools.ts";

/** The server holds 16-bit weights and keys, and the reference computes in float32. */
const LOGPROB_TOLERANCE = 0.02;

interface Sample {
  readonly doc_id: number;
  /** A text, or for each choice its log-probability and whether it is greedy. */
  readonly filtered_resps: (string | [string, string])[];
  readonly acc?: number;
  readonly exact_match?: number;
}

interface Scores {
  readonly logprobs: number[];
  readonly texts: unknown[];
  readonly rightChoices: number;
  readonly rightTexts: number;
}

let reference: Promise<Scores> | undefined;

export async function checkLmEval({ url, model, modelFolder, apiKey }: Deployment, folder: string): Promise<string> {
  reference ??= evaluate("hf", `pretrained=${modelFolder},dtype=float32`, folder, { OMP_NUM_THREADS: "1" });
  const { logprobs: expected, ...theirs } = await reference;
  const modelArguments = `base_url=${url}/v1/completions,model=${model},tokenizer=${modelFolder}`;
  const { logprobs, ...ours } = await evaluate("local-completions", modelArguments, folder, { OPENAI_API_KEY: apiKey });
  assert.deepEqual(ours, theirs);
  const gap = Math.max(...expected.map((logprob, index) => Math.abs(logprob - (logprobs[index] ?? Number.NaN))));
  assert(gap < LOGPROB_TOLERANCE, `a log-probability differs by ${gap}`);
  const scores = `${ours.rightChoices} chosen and ${ours.rightTexts} written rightly of ${ours.texts.length}`;
  return `${scores}, as by hf; the same texts, and ${expected.length} log-probabilities within ${gap.toFixed(4)}`;
}

async function evaluate(model: string, modelArguments: string, folder: string, env: object): Promise<Scores> {
  const output = join(folder, model);
  await run(
    "lm-eval",
    [
      ...["--model", model, "--model_args", modelArguments, "--batch_size", "4", "--device", "cpu"],
      ...["--include_path", "tests/clients/lm-eval", "--tasks", "facts_choice,facts_generate"],
      ...["--log_samples", "--output_path", output],
    ],
    { ...OFFLINE, HF_DATASETS_CACHE: join(folder, "datasets"), ...env },
  );
  const [choices, texts] = [samplesOf("facts_choice", output), samplesOf("facts_generate", output)];
  return {
    logprobs: choices.flatMap((sample) => sample.filtered_resps.map(([logprob]) => Number(logprob))),
    texts: texts.map((sample) => sample.filtered_resps[0]),
    rightChoices: choices.filter((sample) => sample.acc).length,
    rightTexts: texts.filter((sample) => sample.exact_match).length,
  };
}

function samplesOf(task: string, folder: string): Sample[] {
  const name = readdirSync(folder, { recursive: true, encoding: "utf8" }).find((name) =>
    name.includes(`samples_${task}`),
  );
  assert(name !== undefined, `lm-eval wrote no samples of ${task}`);
  const lines = readFileSync(join(folder, name), "utf8").trim().split("\n");
  return lines.map((line): Sample => JSON.parse(line)).sort((a, b) => a.doc_id - b.doc_id);
}
