/**
 * Measures the peak resident memory of the built server under a budget, on Linux, over a long prompt and a few tokens.
 *
 *   npx tsx scripts/bench/offload-memory.ts MODEL --weight-memory 1GiB [SERVE FLAGS]
 */
import { readFileSync } from "node:fs";
import OpenAI from "openai";
import { tokensOf } from "../../packages/engine/src/testing/requests.ts";
import { FREE_PORTS, startRole } from "../shared/role.ts";

const PROMPT_TOKENS = 512;
const OUTPUT_TOKENS = 8;

const { child, url, lines } = await startRole(["serve", ...process.argv.slice(2), ...FREE_PORTS]);
const numberIn = (text: string, name: string): number =>
  Number(new RegExp(`^${name}\\S*\\s+(\\d+)`, "m").exec(text)?.[1]);
const ofProcess = (file: string, name: string) => numberIn(readFileSync(`/proc/${child.pid}/${file}`, "utf8"), name);
const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;
try {
  const readBefore = ofProcess("io", "read_bytes");
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused", maxRetries: 0 });
  const prompt = [...tokensOf(1, PROMPT_TOKENS)];
  await client.completions.create({ model: "", prompt, max_tokens: OUTPUT_TOKENS, ...{ ignore_eos: true } });
  const counted = numberIn(await (await fetch(`${url}/metrics`)).text(), "slipstream_disk_read_bytes");
  console.log(lines.find((line) => line.includes("loaded")));
  console.log(
    `peak resident: ${megabytes(1024 * ofProcess("status", "VmHWM"))}, after ${PROMPT_TOKENS + OUTPUT_TOKENS} tokens`,
  );
  console.log(
    `read: ${megabytes(counted)} by /metrics, ${megabytes(ofProcess("io", "read_bytes") - readBefore)} by /proc`,
  );
} finally {
  await child.stop();
}
