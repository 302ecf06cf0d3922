import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Device, Program, Quantization } from "@slipstream/kernels";
import { type ModelFolder, readTextFiles } from "@slipstream/model";
import { FORMAT_VERSION, MANIFEST_FILE, packCachePath } from "@slipstream/model/pack";
import { SlipstreamError } from "@slipstream/protocol";

import { quantizationOf } from "./quantization.ts";
import { type NamedEntry, sectionsOf } from "./sections.ts";
import { modelToPack, type PackOptions, writePack } from "./write-pack.ts";

/** An attempt whose files have not changed for this long belongs to a process that was killed. */
const ABANDONED_MS = 600_000;

export interface StreamingOptions extends Omit<PackOptions, "outputPath" | "quantization"> {
  readonly quantization?: Quantization;
}

/**
 * A folder from which the model's weights can be read as steps need them. That is its own wherever its files already
 * have the rows that a pack would, and otherwise a pack in the cache, which is written on the first call.
 */
export async function streamableFolder(options: StreamingOptions): Promise<ModelFolder> {
  const { folder, device = "cpu", quantization: asked = "none" } = options;
  const model = await modelToPack(options);
  // A GPU makes fp8 from the stored precision, as the rows arrive.
  const quantization = quantizationOf(model, asked === "fp8" ? "none" : asked);
  const entries = sectionsOf(model, quantization, device).flat();
  if (entries.every((entry) => canStream(entry, device))) return folder;

  const layout = entries.map(({ name, type, transposed }) => [name, type, transposed]);
  const sources = [model.tensorsId, await readTextFiles(folder), await modificationTimes(model.program)];
  const key = hash("sha256", JSON.stringify([FORMAT_VERSION, layout, sources])).slice(0, 32);
  const path = join(packCachePath(), key);
  if (!existsSync(join(path, MANIFEST_FILE))) await packAtomically({ ...options, quantization, outputPath: path });
  return { ...folder, path };
}

/** A GPU can transpose a matrix as it arrives. */
function canStream({ tensor: { type, source }, ...entry }: NamedEntry, device: Device): boolean {
  return source.kind === "file" && type === entry.type && (device === "cuda" || source.transposed === entry.transposed);
}

/** The id of a model's tensors only samples them, so a checkpoint that was rewritten in place is told by this. */
async function modificationTimes({ matrices }: Program): Promise<number[]> {
  const sources = matrices.flatMap(({ parts }) => parts.map((part) => part.source));
  const paths = new Set(sources.flatMap((source) => (source.kind === "file" ? source.path : [])));
  return Promise.all([...paths].map(async (path) => (await stat(path)).mtimeMs));
}

/** Processes that start together each write a pack of their own, and the first to finish gives it the name. */
async function packAtomically(options: PackOptions): Promise<void> {
  const { outputPath } = options;
  let attemptPath: string | undefined;
  try {
    await mkdir(dirname(outputPath), { recursive: true });
    await removeAbandoned(outputPath);
    attemptPath = await mkdtemp(`${outputPath}.`);
    await writePack({ ...options, outputPath: attemptPath });
    await rename(attemptPath, outputPath);
  } catch (cause) {
    if (existsSync(join(outputPath, MANIFEST_FILE))) return;
    if (cause instanceof SlipstreamError) throw cause;
    const remedy = "set HF_ASSETS_CACHE to a folder that can be written, or serve the output of slipstream pack";
    throw new SlipstreamError("unavailable", `cannot pack the model: ${(cause as Error).message}; ${remedy}`, {
      cause,
    });
  } finally {
    if (attemptPath) await rm(attemptPath, { recursive: true, force: true });
  }
}

async function removeAbandoned(packPath: string): Promise<void> {
  const attempts = (await readdir(dirname(packPath))).filter((name) => name.startsWith(`${basename(packPath)}.`));
  for (const attempt of attempts.map((name) => join(dirname(packPath), name))) {
    const paths = [attempt, ...(await readdir(attempt).catch(() => [])).map((name) => join(attempt, name))];
    const changes = await Promise.all(paths.map((path) => stat(path).then(({ mtimeMs }) => mtimeMs, Date.now)));
    if (Date.now() - Math.max(...changes) > ABANDONED_MS) await rm(attempt, { recursive: true, force: true });
  }
}
