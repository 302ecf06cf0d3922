/**
 * Measures the gateway's CPU time for each streamed token, system time included, over a service that costs nothing.
 * Every token is a chunk of its own, which is the dearest case. Run it with `pnpm -F @slipstream/gateway bench`.
 */
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { loadTextCodec } from "@slipstream/model";
import type { TokenChunk, TokenService } from "@slipstream/protocol";
import { startGateway } from "../src/index.ts";
import { servedModel, smolTextFiles } from "../src/testing/index.ts";

const STREAMS = 2000;
const TOKENS_PER_SECOND = 50_000;
const WARM_UP_MS = 1500;
const MEASURED_MS = 4000;
const CASES = [
  { name: "HTTP", protocol: "http", streamsPerConnection: 1 },
  { name: "gRPC, 100 streams a connection", protocol: "grpc", streamsPerConnection: 100 },
  { name: "gRPC, a connection a stream", protocol: "grpc", streamsPerConnection: 1 },
];

const files = await smolTextFiles();
const model = servedModel(files, { maxModelTokens: 1e6 });
const words = await (await loadTextCodec(files)).encode("Streams of tokens, as a model might write them.\n\nAnd so on");

/** Each step gives one token to every stream that is waiting for one. */
class FreeService implements TokenService {
  waiting: ((read: IteratorResult<TokenChunk>) => void)[] = [];
  steps = 0;
  tokens = 0;

  models() {
    return [model];
  }

  generate(): AsyncIterable<TokenChunk> {
    const next = () => new Promise<IteratorResult<TokenChunk>>((resolve) => this.waiting.push(resolve));
    return { [Symbol.asyncIterator]: () => ({ next }) };
  }

  step(): void {
    const position = this.steps++;
    const value = { position, tokens: [words[position % words.length] ?? 0] };
    this.tokens += this.waiting.length;
    for (const resolve of this.waiting.splice(0)) resolve({ done: false, value });
  }
}

async function measure({ name, protocol, streamsPerConnection }: (typeof CASES)[number]): Promise<void> {
  const service = new FreeService();
  const gateway = await startGateway({ service, host: "127.0.0.1", port: 0, grpcPort: 0, logger: console });
  const url = protocol === "http" ? gateway.httpUrl : `http://${gateway.grpcAddress}`;
  const readers = fork(new URL("readers.ts", import.meta.url), [
    protocol,
    url,
    `${STREAMS}`,
    `${streamsPerConnection}`,
  ]);
  while (service.waiting.length < STREAMS) {
    if (readers.exitCode !== null) throw new Error("the readers failed");
    await sleep(50);
  }

  const stepper = setInterval(() => service.step(), (1000 * STREAMS) / TOKENS_PER_SECOND);
  await sleep(WARM_UP_MS);
  const before = { cpu: process.cpuUsage(), tokens: service.tokens, timeMs: performance.now() };
  await sleep(MEASURED_MS);
  const { user, system } = process.cpuUsage(before.cpu);
  const tokens = service.tokens - before.tokens;
  const rate = Math.round((1000 * tokens) / (performance.now() - before.timeMs));
  const each = (microseconds: number) => (microseconds / tokens).toFixed(1);
  console.log(`${name}: ${each(user + system)} µs a token (${each(system)} in the system), at ${rate} tokens a second`);

  clearInterval(stepper);
  readers.kill();
  await once(readers, "exit");
  await gateway.close(0);
}

for (const benchmark of CASES) await measure(benchmark);
