import type { Program, Tensor } from "@slipstream/kernels";
import {
  type ModelFolder,
  modelError,
  readCheckpoint,
  readConfig,
  readTextFiles,
  readVocabulary,
} from "@slipstream/model";
import { type Manifest, readManifest } from "@slipstream/model/pack";
import type { ModelOptions } from "../options.ts";
import { NamedWeights } from "../pack/named-weights.ts";
import { PackedWeights } from "../pack/packed-weights.ts";
import { withPackedPredictors } from "../predictor/predicting-model.ts";
import { type Architecture, type Config, configError } from "./config.ts";
import { gemma3, gemma3Text } from "./gemma3.ts";
import { gpt2 } from "./gpt2.ts";
import { llama, mistral, qwen2, qwen3 } from "./llama.ts";
import { opt } from "./opt.ts";
import { ProgramBuilder } from "./program-builder.ts";
import { qwen3Moe } from "./qwen3-moe.ts";
import { RandomWeights } from "./random-weights.ts";
import { StoredWeights } from "./stored-weights.ts";
import type { Weights } from "./weights.ts";
import { identifyTensors, identifyWeights } from "./weights-id.ts";

export interface BuiltModel {
  readonly program: Program;
  /** The longest sequence that the model was made for. */
  readonly contextTokens: number;
  /** Leaves out the padding ids past the tokenizer's last. */
  readonly vocabularySize: number;
  /** Names the weights and the forward pass, wherever and in whichever shards they are stored. */
  readonly weightsId: string;
  /** Names the weights alone. A pack has that of the checkpoint that it was made from. */
  readonly tensorsId: string;
  readonly tensorNames: ReadonlyMap<Tensor, string>;
  /** Where the weights are a pack's. */
  readonly pack: Manifest | undefined;
  /** Where the program has predictors. */
  readonly predictor?: Manifest["predictor"];
}

/** By `model_type`. */
const ARCHITECTURES = new Map<unknown, Architecture>(
  Object.entries({ llama, mistral, qwen2, qwen3, qwen3_moe: qwen3Moe, gemma3, gemma3_text: gemma3Text, gpt2, opt }),
);

/** Turns a model folder into a program. It reads headers and small samples, and leaves the weights to the runner. */
export async function buildModel(
  folder: ModelFolder,
  { randomWeights = false, predictor = false }: Pick<ModelOptions, "randomWeights" | "predictor"> = {},
): Promise<BuiltModel> {
  const pack = randomWeights ? undefined : await readManifest(folder);
  const config = await readConfig(folder);
  const architecture = findArchitecture(config);
  const weights = new NamedWeights(randomWeights ? new RandomWeights(config) : await storedWeights(folder, pack));
  const vocabulary = readVocabulary(await readTextFiles(folder));
  if (!vocabulary && !randomWeights && !pack?.randomWeights) {
    throw modelError(
      `${folder.path} has no tokenizer.json; transformers' AutoTokenizer writes one with save_pretrained()`,
    );
  }

  const builder = new ProgramBuilder(vocabulary?.size);
  const { contextTokens } = architecture(config, builder, weights);
  weights.checkAllUsed();
  const { program, vocabularySize } = builder.finish();
  const tensorsId = pack?.tensorsId ?? identifyTensors(program, vocabulary?.addedTokens ?? []);
  const weightsId = identifyWeights(program, tensorsId);
  const model = { program, contextTokens, vocabularySize, weightsId, tensorsId, tensorNames: weights.names, pack };
  return predictor ? withPackedPredictors(model, weights) : model;
}

async function storedWeights(folder: ModelFolder, pack: Manifest | undefined): Promise<Weights> {
  return pack ? new PackedWeights(folder, pack) : new StoredWeights((await readCheckpoint(folder)).tensors);
}

function findArchitecture(config: Config): Architecture {
  const architecture = ARCHITECTURES.get(config.model_type);
  if (architecture) return architecture;
  const supported = [...ARCHITECTURES.keys()].join(", ");
  throw configError(
    "model_type",
    `${JSON.stringify(config.model_type)} is not supported; use a model of type ${supported}`,
  );
}
