/** Runs one workload with guidellm and with `slipstream load`, and compares their figures. It needs an idle machine. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { readResults } from "@slipstream/loadtest";
import { COMMAND } from "../../shared/role.ts";
import { type Deployment, OFFLINE, run } from "./tools.ts";

const CLIENTS = 4;
const REQUESTS = 16;
const PROMPT_TOKENS = 64;
const OUTPUT_TOKENS = 128;
const AGREEMENT = 0.1;

interface Figures {
  readonly tokensPerSecond: number;
  readonly requestMs: number;
}

export async function checkGuidellm(deployment: Deployment, folder: string): Promise<string> {
  const ours = await measureWithLoad(deployment, join(folder, "load.json"));
  const theirs = await measureWithGuidellm(deployment, join(folder, "guidellm.json"));
  const pair = (key: keyof Figures) => `${Math.round(theirs[key])} against ${Math.round(ours[key])}`;
  const summary = `${pair("tokensPerSecond")} tokens a second, and a median request of ${pair("requestMs")} ms`;
  for (const key of ["tokensPerSecond", "requestMs"] as const) {
    assert(Math.abs(theirs[key] / ours[key] - 1) <= AGREEMENT, `guidellm and slipstream load disagree: ${summary}`);
  }
  return `no errors; ${summary} by slipstream load`;
}

async function measureWithLoad({ url, apiKey }: Deployment, path: string): Promise<Figures> {
  await run(process.execPath, [
    ...[COMMAND, "load", "--url", url, "--api-key", apiKey, "--json", path, "--prompt-format", "chat"],
    ...["--concurrency", `${CLIENTS}`, "--requests", `${REQUESTS}`, "--temperature", "1"],
    ...["--prompt-tokens", `${PROMPT_TOKENS}`, "--output-tokens", `${OUTPUT_TOKENS}`],
  ]);
  const summary = (await readResults(path)).points[0]?.summary;
  assert(summary?.requestMs.p50 !== undefined, "slipstream load measured nothing");
  return { tokensPerSecond: summary.outputTokensPerSecond, requestMs: summary.requestMs.p50 };
}

async function measureWithGuidellm({ url, apiKey, modelFolder }: Deployment, path: string): Promise<Figures> {
  await run(
    "guidellm",
    [
      ...["run", "--disable-console", "--backend", `kind=openai_http,target=${url},api_key=${apiKey}`],
      ...["--tokenizer", `kind=huggingface_auto,model=${modelFolder}`, "--output", `kind=json,path=${path}`],
      ...["--data", `kind=synthetic_text,prompt_tokens=${PROMPT_TOKENS},output_tokens=${OUTPUT_TOKENS}`],
      ...["--profile", `kind=concurrent,streams=${CLIENTS}`, "--constraint", `kind=max_requests,count=${REQUESTS}`],
    ],
    // Its default of a process for each client would take the server's processor time.
    { ...OFFLINE, GUIDELLM__MAX_WORKER_PROCESSES: "1" },
  );
  const { metrics } = JSON.parse(readFileSync(path, "utf8")).benchmarks[0];
  assert.deepEqual(metrics.request_totals, { successful: REQUESTS, errored: 0, incomplete: 0, total: REQUESTS });
  assert.equal(metrics.output_token_count.successful.total_sum, REQUESTS * OUTPUT_TOKENS);
  return {
    tokensPerSecond: metrics.output_tokens_per_second.successful.mean,
    requestMs: metrics.request_latency.successful.median * 1000,
  };
}
