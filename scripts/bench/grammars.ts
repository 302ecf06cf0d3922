/**
 * Times constrained generation against the same lengths unconstrained, and what it does to unconstrained neighbours.
 * `npx tsx scripts/bench/grammars.ts MODEL [ROUNDS] [SEEDS]`
 */
import { startEngine } from "@slipstream/engine";
import { chooseDevice } from "@slipstream/kernels";
import { loadTextCodec, readTextFiles, resolveModel } from "@slipstream/model";
import { percentile, type TokenRequest } from "@slipstream/protocol";
import { complete, GREEDY, requestOf } from "../../packages/engine/src/testing/requests.ts";
import { isValid, SCHEMAS } from "../../packages/engine/src/testing/schemas.ts";

const STREAMS = 16;
const MAX_TOKENS = 96;
const NEIGHBOUR_TOKENS = 192;

const [name = "", rounds = "3", seeds = "10"] = process.argv.slice(2);
const folder = await resolveModel(name, { weights: true });
const codec = await loadTextCodec(await readTextFiles(folder));
const engine = await startEngine({ name: "model", folder, device: chooseDevice("auto").device, draft: "off" });

const cases = await Promise.all(
  Array.from({ length: Number(seeds) }, () => Object.entries(SCHEMAS))
    .flat()
    .map(async ([subject, schema], seed) => {
      const prompt = await codec.encodeChat({
        messages: [{ role: "user", content: `Give an example of "${subject}" in JSON.` }],
      });
      const request = requestOf([...prompt], {
        constraint: { grammar: JSON.stringify({ kind: "json", schema, field: "schema" }), field: "schema" },
        sampling: { ...GREEDY, temperature: 1, seed: BigInt(seed) },
        stopTokens: codec.endTokens,
        maxTokens: MAX_TOKENS,
      });
      return { schema, request };
    }),
);

/** Runs them in order, `streams` at a time, for as long as `goesOn` says. */
async function run(requests: readonly TokenRequest[], streams: number, goesOn = () => true) {
  const answers: Awaited<ReturnType<typeof complete>>["answer"][] = [];
  const queue = requests.entries();
  const startMs = performance.now();
  const stream = async () => {
    for (const [index, request] of queue) if (goesOn()) answers[index] = (await complete(engine, request)).answer;
  };
  await Promise.all(Array.from({ length: streams }, stream));
  const tokens = answers.reduce((sum, answer) => sum + answer.tokens.length, 0);
  return { answers, tokensPerSecond: (1000 * tokens) / (performance.now() - startMs) };
}

const constrained = cases.map(({ request }) => request);
const cold = await run(constrained, STREAMS);
const plain = cold.answers.map(({ tokens }, index) => ({
  ...(constrained[index] as TokenRequest),
  constraint: undefined,
  stopTokens: [],
  maxTokens: tokens.length,
}));
const verdicts = cases.map(({ schema }, index) => {
  const { tokens = [], finish } = cold.answers[index] ?? {};
  return finish === "length" ? "length" : isValid(schema, codec.decode(tokens)) ? "valid" : "invalid";
});
console.log(
  ["valid", "length", "invalid"].map((kind) => `${verdicts.filter((each) => each === kind).length} ${kind}`).join(", "),
);
console.log(`first run, with every grammar to compile: ${cold.tokensPerSecond.toFixed(0)} tokens a second`);

/** The speed of unconstrained streams, while as many others run `requests`. */
async function neighbours(requests: readonly TokenRequest[]): Promise<number> {
  let isMeasuring = true;
  const others = run(Array(10).fill(requests).flat(), STREAMS / 2, () => isMeasuring);
  const measured = plain.slice(0, STREAMS / 2).map((request) => ({ ...request, maxTokens: NEIGHBOUR_TOKENS }));
  const { tokensPerSecond } = await run(measured, STREAMS / 2);
  isMeasuring = false;
  await others;
  return tokensPerSecond;
}

const workloads = {
  [`${STREAMS} streams`]: async (requests: TokenRequest[]) => (await run(requests, STREAMS)).tokensPerSecond,
  "1 stream": async (requests: TokenRequest[]) => (await run(requests.slice(0, 10), 1)).tokensPerSecond,
  neighbours,
};
for (const [workload, measure] of Object.entries(workloads)) {
  const [free, held]: [number[], number[]] = [[], []];
  for (let round = 0; round < Number(rounds); round++) {
    free.push(await measure(plain));
    held.push(await measure(constrained));
  }
  const ratio = percentile(held, 0.5) / percentile(free, 0.5);
  const list = (speeds: number[]) => speeds.map((speed) => speed.toFixed(0)).join(" ");
  console.log(
    `${workload}: unconstrained ${list(free)}; constrained ${list(held)}; ratio of medians ${ratio.toFixed(3)}`,
  );
}
console.log(`${engine.load().preemptions} preemptions`);
engine.close();
