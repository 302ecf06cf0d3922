/**
 * Measures the peak resident memory of the built server under a budget, on Linux, over a long prompt and a few tokens.
 *
 *   npx tsx scripts/bench/offload-memory.ts MODEL --weight-memory 1GiB [SERVE FLAGS]
 */
import { tokensOf } from "../../packages/engine/src/testing/requests.ts";
import { clientOf } from "../shared/api-client.ts";
import { diskReadBytes, peakMegabytes } from "../shared/process-usage.ts";
import { scrape, startRole } from "../shared/role.ts";

const PROMPT_TOKENS = 512;
const OUTPUT_TOKENS = 8;

const server = await startRole(["serve", ...process.argv.slice(2)]);
const { pid } = server.child;
const bytesBefore = diskReadBytes(pid);
const body = { prompt: [...tokensOf(1, PROMPT_TOKENS)], max_tokens: OUTPUT_TOKENS, ignore_eos: true };
await clientOf(server.url).post("/completions", { body });
const counted = await scrape(server, "slipstream_disk_read_bytes_total");
const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;
console.log(server.lines.find((line) => line.includes("loaded")));
console.log(`peak resident: ${peakMegabytes(pid).toFixed(1)} MB, after ${PROMPT_TOKENS + OUTPUT_TOKENS} tokens`);
console.log(`read: ${megabytes(counted)} by /metrics, ${megabytes(diskReadBytes(pid) - bytesBefore)} by /proc`);
await server.child.stop();
