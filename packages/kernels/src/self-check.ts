import { SlipstreamError } from "@slipstream/protocol";
import { assemblePlan, PLAIN_ADMISSION } from "./assemble-plan.ts";
import { isQuantized } from "./pack-rows.ts";
import { SAMPLE } from "./plan.ts";
import type { Program } from "./program.ts";
import type { Runner, RunnerOptions } from "./runner.ts";
import { syntheticProgram } from "./synthetic-program.ts";
import { logprobTolerance, rootMeanSquare } from "./tolerance.ts";

export type Load = (program: Program, options: RunnerOptions) => Promise<Runner>;

const VOCABULARY_SIZE = 100;
/** Reaches into a second block. */
const PROMPT_TOKENS = 40;
const LIMITS = { maxSlots: 1, maxStepTokens: PROMPT_TOKENS, maxStepOutputs: PROMPT_TOKENS, maxPositions: 64 };

/** One narrow layer that takes the same kernels as the model: its stored type, head size, norms, activation and experts. */
function miniatureOf({ operations, matrices }: Program): Program {
  const linears = operations.filter((operation) => operation.kind === "linear");
  const attend = operations.find((operation) => operation.kind === "attend");
  const experts = operations.find((operation) => operation.kind === "experts");
  const hidden = experts ? { ...experts, gated: true } : linears.find((linear) => linear.activation !== "none");
  const type = matrices[0]?.parts[0]?.type ?? "bf16";
  return syntheticProgram({
    type: isQuantized(type) ? "bf16" : type,
    width: 128,
    feedForward: 128,
    heads: attend ? attend.heads / attend.kvHeads : 1,
    kvHeads: 1,
    headSize: attend?.headSize ?? 64,
    windowTokens: [Infinity],
    norm: hidden?.norm?.kind ?? "rms",
    activation: hidden?.activation ?? "silu",
    gated: hidden?.gated ?? true,
    biases: linears.some((linear) => linear.bias !== undefined),
    headNorms: attend?.queryNorm !== undefined,
    outputNorms: linears.some((linear) => linear.outputNorm !== undefined),
    // Every expert is chosen, since rounding alone could tip a choice between two.
    experts: experts && { count: 3, expertsPerToken: 3, normalizeWeights: true },
    learnedPositions: attend?.rotaryFrequencies === undefined ? LIMITS.maxPositions : undefined,
    tied: false,
    vocabularySize: VOCABULARY_SIZE,
    paddingRows: 0,
  });
}

/** The log-probabilities of a scored prompt, then that of one greedy decode. */
async function probe(load: Load, program: Program, options: RunnerOptions): Promise<number[]> {
  const runner = await load(program, options);
  try {
    await runner.allocateCache([2]);
    const text = Array.from({ length: PROMPT_TOKENS + 1 }, (_, i) => (i * 37) % VOCABULARY_SIZE);
    const span = { slot: 0, tables: [[1, 0]] };
    const prefill = { ...span, start: 0, tokens: text.slice(0, -1), targets: text.slice(1) };
    const decode = { ...span, start: PROMPT_TOKENS, tokens: text.slice(-1), targets: [SAMPLE] };
    const results = await Promise.all([
      runner.submit(assemblePlan(program, [{ ...PLAIN_ADMISSION, slot: 0, topLogprobs: 0 }], [prefill])),
      runner.submit(assemblePlan(program, [], [decode])),
    ]);
    return results.flatMap((result) => [...result.logprobs]);
  } finally {
    runner.close();
  }
}

/** Throws unless a GPU agrees with the CPU on a miniature of the model, at the quantisation and KV type asked for. */
export async function checkAgainstCpu(gpu: Load, cpu: Load, model: Program, options: RunnerOptions): Promise<void> {
  const program = miniatureOf(model);
  const tiny = { ...options, ...LIMITS, threads: 1, offload: undefined };
  const [actual, expected] = await Promise.all([
    probe(gpu, program, tiny),
    probe(cpu, program, { ...tiny, device: "cpu", instructionSet: undefined }),
  ]);
  const errors = actual.map((logprob, i) => Math.abs(logprob - (expected[i] ?? NaN)));
  const tolerance = logprobTolerance(options);
  // Decoding has kernels of its own, and its one error would be lost in the mean.
  const error = Math.max(rootMeanSquare(errors), (errors.at(-1) ?? NaN) / 2);
  if (!(error <= tolerance)) {
    throw new SlipstreamError(
      "internal",
      `the GPU's kernels disagree with the CPU's (log-probabilities differ by ${error.toPrecision(2)}, and rounding ` +
        `explains ${tolerance.toPrecision(2)}), so this GPU will not serve`,
    );
  }
}
