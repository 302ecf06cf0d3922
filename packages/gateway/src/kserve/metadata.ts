/** How a model describes itself: as a decoupled Triton model that does its own batching. */
import { SlipstreamError } from "@slipstream/protocol";
import { DataType, type ModelConfig, type ModelMetadataResponse } from "@slipstream/protocol/gen/inference/kserve";
import { type Datatype, INPUTS, OUTPUTS } from "./tensors.ts";

export const MODEL_VERSION = "1";
/** Clients choose their tensors by it. */
const BACKEND = "vllm";

const CONFIG_TYPES: Record<Datatype, DataType> = {
  BYTES: DataType.TYPE_STRING,
  BOOL: DataType.TYPE_BOOL,
  FP32: DataType.TYPE_FP32,
  UINT32: DataType.TYPE_UINT32,
};

const inputs = Object.entries(INPUTS).map(([name, datatype]) => ({ name, datatype, shape: [1n] }));
const outputs = Object.entries(OUTPUTS).map(([name, datatype]) => ({
  name,
  datatype,
  shape: [name === "num_input_tokens" ? 1n : -1n],
}));

export function isServedVersion(version: string): boolean {
  return version === "" || version === MODEL_VERSION;
}

export function checkVersion(version: string): void {
  if (!isServedVersion(version)) throw new SlipstreamError("not_found", `a model has only version ${MODEL_VERSION}`);
}

export function modelMetadata(name: string): ModelMetadataResponse {
  return { name, versions: [MODEL_VERSION], platform: BACKEND, inputs, outputs };
}

export function modelConfig(name: string): ModelConfig {
  const configured = (tensor: { name: string; datatype: Datatype; shape: bigint[] }) => ({
    name: tensor.name,
    dataType: CONFIG_TYPES[tensor.datatype],
    dims: tensor.shape,
  });
  return {
    name,
    backend: BACKEND,
    maxBatchSize: 0,
    input: inputs.map((tensor) => ({ ...configured(tensor), optional: tensor.name !== "text_input" })),
    output: outputs.map(configured),
    modelTransactionPolicy: { decoupled: true },
  };
}
