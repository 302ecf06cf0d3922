import { type ModelFolder, type ResolveOptions, resolveModel } from "@slipstream/model";
import { DownloadBar } from "./download-bar.ts";

/** The model's folder, with a progress bar while anything is downloaded. */
export async function fetchModel(
  model: string,
  options: Pick<ResolveOptions, "revision" | "weights">,
): Promise<ModelFolder> {
  const bar = new DownloadBar(process.stderr, model);
  try {
    return await resolveModel(model, { ...options, beforeWeights, onProgress: (progress) => bar.update(progress) });
  } finally {
    bar.end();
  }
}

/** Refuses an unsupported architecture before gigabytes are fetched for it. */
async function beforeWeights(folder: ModelFolder): Promise<void> {
  const { buildModel } = await import("@slipstream/engine");
  await buildModel(folder, { randomWeights: true });
}
