import { type ModelFolder, type ResolveOptions, resolveModel } from "@slipstream/model";
import { withProgressBar } from "./progress-bar.ts";

/** The model's folder, with a progress bar while anything is downloaded. */
export function fetchModel(model: string, options: Pick<ResolveOptions, "revision" | "weights">): Promise<ModelFolder> {
  return withProgressBar(`Downloading ${model}`, (onProgress) =>
    resolveModel(model, { ...options, beforeWeights, onProgress }),
  );
}

/** Refuses an unsupported architecture before gigabytes are fetched for it. */
async function beforeWeights(folder: ModelFolder): Promise<void> {
  const { buildModel } = await import("@slipstream/engine");
  await buildModel(folder, { randomWeights: true });
}
