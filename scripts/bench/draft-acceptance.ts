/**
 * Measures how often a draft model guesses the target's next token, and the speed-up that this predicts.
 *
 *   npx tsx scripts/bench/draft-acceptance.ts MODEL DRAFT --prompts FILE.jsonl --draft-ms 2.4 --step-ms 52,53,57,61,62
 *
 * `--step-ms` is the target's step at 1, 2, 3... rows and `--draft-ms` the draft's at one, as `slipstream profile` gives
 * them. The prediction is for the best fixed number of drafts a step. Prompts are chosen as in drafts.ts.
 */
import { parseArgs } from "node:util";
import { type Draft, type ModelDrafter, startEngine, startModelDrafter } from "@slipstream/engine";
import { chooseDevice } from "@slipstream/kernels";
import { loadTextCodec, readTextFiles, resolveModel } from "@slipstream/model";
import type { TokenRequest } from "@slipstream/protocol";
import { complete, GREEDY, requestOf } from "../../packages/engine/src/testing/requests.ts";
import { PROMPT_OPTIONS, promptGroups } from "./drafts/prompts.ts";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    ...PROMPT_OPTIONS,
    "step-ms": { type: "string", default: "1" },
    "draft-ms": { type: "string", default: "0" },
  },
});

/** For each token of the output after the first, whether the drafter guesses it from those before. */
async function guessesOf(drafter: ModelDrafter, request: TokenRequest, output: readonly number[]): Promise<boolean[]> {
  const subject = { request, tokens: Int32Array.of(...request.prompt, ...output), length: request.prompt.length };
  let latest: Draft | undefined;
  const session = drafter.open(subject, (draft) => {
    latest = draft;
  });
  const guesses: boolean[] = [];
  while (++subject.length < subject.tokens.length) {
    session?.follow(1);
    while (await drafter.takeTurn());
    guesses.push(latest?.tokens[0] === subject.tokens[subject.length]);
  }
  session?.close();
  return guesses;
}

function predict(outputs: readonly boolean[][]): string {
  const stepMs = flags["step-ms"].split(",").map(Number);
  const speedUps = stepMs.map((verifyMs, drafts) => {
    let steps = 0;
    for (const guesses of outputs) {
      for (let position = 0; position < guesses.length; position++, steps++) {
        for (let kept = 0; kept < drafts && guesses[position]; kept++) position++;
      }
    }
    return (outputs.flat().length * (stepMs[0] as number)) / (steps * (verifyMs + drafts * Number(flags["draft-ms"])));
  });
  const best = Math.max(...speedUps);
  const acceptance = outputs.flat().filter(Boolean).length / outputs.flat().length;
  return `acceptance ${acceptance.toFixed(2)} | predicted ${best.toFixed(2)}x with ${speedUps.indexOf(best)} drafts`;
}

const [model = "", draftModel = ""] = positionals;
const { device } = chooseDevice("auto");
const folder = await resolveModel(model, { weights: true });
const draft = {
  name: "draft",
  folder: await resolveModel(draftModel, { weights: true }),
  quantization: "int8",
} as const;
const engine = await startEngine({ name: "model", folder, device, draft, kvCacheTokens: 8192 });
const drafter = await startModelDrafter({ ...draft, device });
const codec = await loadTextCodec(await readTextFiles(folder));
for (const temperature of flags.temperature.map(Number)) {
  const all: boolean[][] = [];
  for (const [name, prompts] of promptGroups(flags)) {
    const outputs: boolean[][] = [];
    for (const content of prompts) {
      const prompt = await codec.encodeChat({ messages: [{ role: "user", content }] });
      const sampling = { ...GREEDY, temperature, seed: 1n };
      const request = requestOf([...prompt], {
        maxTokens: Number(flags.tokens),
        stopTokens: codec.endTokens,
        sampling,
      });
      outputs.push(await guessesOf(drafter, request, (await complete(engine, request)).answer.tokens));
    }
    all.push(...outputs);
    console.log(`${name} | ${temperature} | ${predict(outputs)}`);
  }
  console.log(`all | ${temperature} | ${predict(all)}`);
}
engine.close();
drafter.close();
