import type { Quantization } from "@slipstream/kernels";
import { modelError } from "@slipstream/model";
import type { PackQuantization } from "@slipstream/model/pack";
import type { BuiltModel } from "../architectures/index.ts";

/** How a model's weights are held when this is asked for. A quantised pack can only stay as it is. */
export function quantizationOf<Asked extends Quantization>(
  { pack }: BuiltModel,
  asked: Asked,
): Asked | PackQuantization {
  if (!pack || pack.quantization === "none") return asked;
  if (asked === "none" || asked === pack.quantization) return pack.quantization;
  throw modelError(`the pack is already ${pack.quantization}, so it cannot be quantised to ${asked}`);
}
