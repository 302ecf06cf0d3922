import { type Ceilings, loadRunner, type Program, type Runner } from "@slipstream/kernels";
import { BLOCK_TOKENS } from "@slipstream/protocol";
import { buildModel } from "../architectures/index.ts";
import { sizeCache } from "../cache/sizing.ts";
import { DEFAULT_LIMITS, type Limits, type ModelOptions, resolveLimits } from "../options.ts";
import { quantizationOf } from "../pack/quantization.ts";
import { sum } from "../statistics.ts";
import { type Achieved, achieved, type BatchFit, fitBatches, type PaddingWaste, paddingWaste } from "./analysis.ts";
import { demandsOf, roleOf, total } from "./demand.ts";
import { type Probe, Prober } from "./probe.ts";
import {
  blocksUsed,
  decodeProbe,
  MOST_VERIFIED_ROWS,
  prefillProbe,
  resolveWorkload,
  VERIFIED_ROWS,
  type Workload,
} from "./workload.ts";

export interface ProfileOptions extends ModelOptions, Partial<Workload> {
  /** Hears of each stage as it begins. */
  readonly onStage?: (stage: string) => void;
}

/** The time of each kind of operation, summed over the layers. */
export interface Breakdown {
  readonly title: string;
  readonly operations: readonly (Achieved & { readonly name: string })[];
}

export interface Profile extends Workload, Required<Pick<ModelOptions, "quantization" | "kvType" | "randomWeights">> {
  readonly device: string;
  readonly weightBytes: number;
  readonly ceilings: Ceilings;
  /** A step of one token for each of `batch` streams. The first has one stream. */
  readonly decodes: readonly (Achieved & { readonly batch: number; readonly tokensPerSecond: number })[];
  readonly fit: BatchFit;
  /** A step of several rows of one stream, and its time over that of one row. */
  readonly verifications: readonly { readonly rows: number; readonly ms: number; readonly ratio: number }[];
  readonly prefill: Achieved & { readonly tokensPerSecond: number };
  /** For one stream, the largest batch and the prefill. */
  readonly breakdowns: readonly Breakdown[];
  readonly padding: readonly PaddingWaste[];
}

/** Measures a device's ceilings, and how close a model's steps come to them. */
export async function profileModel(options: ProfileOptions): Promise<Profile> {
  const { folder, device, threads, offload, kvType = "auto", randomWeights = false } = options;
  const { onStage = () => {} } = options;
  const built = await buildModel(folder, options);
  const { program, contextTokens, vocabularySize } = built;
  const quantization = quantizationOf(built, options.quantization ?? "none");
  const workload = resolveWorkload(device, options, contextTokens);
  const limits = resolveLimits(device, { maxSlots: Math.max(DEFAULT_LIMITS[device].maxSlots, ...workload.batchSizes) });
  const maxPositions = Math.max(workload.contextTokens + MOST_VERIFIED_ROWS, workload.prefillTokens, BLOCK_TOKENS);
  const probes = probesOf(workload, limits);

  onStage("loading the weights");
  const runner = await loadRunner(program, { device, threads, quantization, kvType, offload, maxPositions, ...limits });
  try {
    onStage("measuring the ceilings");
    const ceilings = await runner.measureCeilings();

    onStage("filling the KV cache");
    const decodeBlocks = blocksUsed([...probes.decodes, ...probes.verifications]);
    const kvCacheTokens = Math.max(decodeBlocks, blocksUsed([probes.prefill])) * BLOCK_TOKENS;
    // A probe's sequence keeps all of its blocks in every pool, as under full attention.
    const pools = runner.info.blockBytes.map((blockBytes) => ({ windowTokens: Infinity, blockBytes }));
    const { blocks } = sizeCache({ device, kvCacheTokens }, { ...runner.info, pools }, contextTokens).shapeOf(Infinity);
    await runner.allocateCache(program.poolWindowTokens.map(() => blocks));
    const prober = new Prober(runner, program, vocabularySize);
    // On the CPU, a block that was never written has no memory of its own, and would be read too fast. One token gives
    // it some, at a small part of the cost. A GPU's blocks start with any bits, and it can afford to write them all.
    const fillTokens = device === "cpu" ? 1 : BLOCK_TOKENS;
    await prober.fillBlocks(
      decodeBlocks,
      fillTokens,
      Math.min(limits.maxSlots, Math.floor(limits.maxStepTokens / fillTokens)),
    );

    const bench = { program, runner, prober, ceilings };
    onStage("timing steps");
    const steps = await measureSteps(bench, workload, probes);
    onStage("timing operations");
    const breakdowns = [
      await breakDown(bench, "Decode, 1 stream", probes.decodes[0] as Probe),
      await breakDown(bench, `Decode, ${workload.batchSizes.at(-1)} streams`, probes.decodes.at(-1) as Probe),
      await breakDown(bench, `Prefill, ${workload.prefillTokens} tokens`, probes.prefill),
    ];
    const loaded = { device: runner.info.description, weightBytes: sum(runner.info.matrixBytes) };
    return { ...loaded, quantization, kvType, randomWeights, ...workload, ceilings, ...steps, breakdowns };
  } finally {
    runner.close();
  }
}

interface Bench {
  readonly program: Program;
  readonly runner: Runner;
  readonly prober: Prober;
  readonly ceilings: Ceilings;
}

interface Probes {
  readonly decodes: readonly Probe[];
  readonly verifications: readonly Probe[];
  readonly prefill: Probe;
}

function probesOf(workload: Workload, { maxStepTokens }: Limits): Probes {
  return {
    decodes: workload.batchSizes.map((batch) => decodeProbe(workload, batch)),
    verifications: VERIFIED_ROWS.map((rows) => decodeProbe(workload, 1, rows)),
    prefill: prefillProbe(workload, maxStepTokens),
  };
}

async function measureSteps(
  { program, runner, prober, ceilings }: Bench,
  { batchSizes, prefillTokens }: Workload,
  probes: Probes,
): Promise<Pick<Profile, "decodes" | "fit" | "verifications" | "prefill" | "padding">> {
  const times = await prober.timeSteps([...probes.decodes, ...probes.verifications, probes.prefill]);
  const rate = (probe: Probe, tokens: number) => {
    const ms = times.get(probe) as number;
    const demand = total(demandsOf(program, runner.info, probe));
    return { ...achieved(demand, ms, ceilings), tokensPerSecond: (1000 * tokens) / ms };
  };
  const decodes = batchSizes.map((batch, index) => ({ batch, ...rate(probes.decodes[index] as Probe, batch) }));
  const verifications = VERIFIED_ROWS.map((rows, index) => {
    const ms = times.get(probes.verifications[index] as Probe) as number;
    return { rows, ms, ratio: ms / (decodes[0]?.ms as number) };
  });
  const prefill = rate(probes.prefill, prefillTokens);
  const padding = decodes.slice(1).map((decode) => paddingWaste(decode, prefill.ms / prefillTokens));
  return { decodes, fit: fitBatches(decodes), verifications, prefill, padding };
}

async function breakDown(
  { program, runner, prober, ceilings }: Bench,
  title: string,
  probe: Probe,
): Promise<Breakdown> {
  const times = await prober.timeOperations(probe);
  const demands = demandsOf(program, runner.info, probe);
  const roles = program.operations.map((_, index) => roleOf(program, index));
  const operations = [...new Set(roles)].map((name) => {
    const inRole = (_: unknown, index: number): boolean => roles[index] === name;
    return { name, ...achieved(total(demands.filter(inRole)), sum(times.filter(inRole)), ceilings) };
  });
  // An operation that was fused into another has no time of its own.
  return { title, operations: operations.filter(({ ms }) => ms > 0) };
}
