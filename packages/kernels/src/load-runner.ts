import { SlipstreamError } from "@slipstream/protocol";
import { openRunner } from "./addon-runner.ts";
import type { CalibrationRunner } from "./calibration.ts";
import { chooseDevice } from "./device.ts";
import { isQuantized } from "./pack-rows.ts";
import type { Program, Tensor } from "./program.ts";
import type { Runner, RunnerOptions } from "./runner.ts";
import { checkAgainstCpu, type Load } from "./self-check.ts";

const open: Load = (program, options) => openRunner(options.device, program, options);

function isQuantizedByColumn({ type, source }: Tensor): boolean {
  return isQuantized(type) && source.kind === "file" && source.transposed;
}

/** Loads a program on a device, for serving. A GPU must first agree with the CPU on a tiny case. */
export async function loadRunner(program: Program, options: RunnerOptions): Promise<Runner> {
  const { device } = chooseDevice(options.device);
  // The CPU's fp8 is a slow twin of the GPU's, for tests and quality figures.
  if (device === "cpu" && (options.quantization === "fp8" || options.kvType === "fp8")) {
    const what = options.quantization === "fp8" ? "fp8 weights need" : "an fp8 KV cache needs";
    throw new SlipstreamError("invalid_argument", `${what} a GPU with fp8 (sm_89 or later), and the device is the CPU`);
  }
  if (device === "cuda" && program.matrices.some(({ parts }) => parts.some(isQuantizedByColumn))) {
    const remedy = "use --device cpu, or an unquantised pack with --quantize";
    throw new SlipstreamError("invalid_argument", `a GPU cannot serve a quantised pack of a ReLU model: ${remedy}`);
  }
  if (device === "cuda" && program.operations.some((operation) => operation.kind === "linear" && operation.predicted)) {
    throw new SlipstreamError("invalid_argument", "--predictor needs --device cpu");
  }
  if (device === "cuda") await checkAgainstCpu(open, open, program, options);
  return open(program, options);
}

export function loadCalibrationRunner(
  program: Program,
  options: Omit<RunnerOptions, "device">,
): Promise<CalibrationRunner> {
  return openRunner("cpu", program, { ...options, device: "cpu" });
}
