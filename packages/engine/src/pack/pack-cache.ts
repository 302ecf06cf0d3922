/** The packs that nobody asked for by name. Only folders that are named as this file names them are ever removed. */
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, rename, rm, stat, utimes } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { packCachePath, readManifest } from "@slipstream/model/pack";
import { SlipstreamError } from "@slipstream/protocol";

/** A folder that has not changed for this long is neither being written nor in use. */
const SETTLED_MS = 10 * 60_000;
const MARK_EVERY_MS = 60_000;
const UNUSED_MS = 30 * 24 * 3_600_000;
/** A pack's use and content, and then a suffix while it is being written. */
const CACHED_NAME = /^(?<use>[0-9a-f]{16})-[0-9a-f]{32}(?<unfinished>\.\w{6})?$/;

export interface PackKey {
  /** Which model it is, and how it is served. A pack replaces others with the same use. */
  readonly use: unknown;
  /** All that decides its bytes. */
  readonly content: unknown;
}

/**
 * The folder of a sound pack, which counts as in use until this process ends. Where the cache has none, `write` is
 * given an empty folder to make it in.
 */
export async function cachedPackPath(key: PackKey, write: (path: string) => Promise<unknown>): Promise<string> {
  const digest = (value: unknown, length: number) => hash("sha256", JSON.stringify(value)).slice(0, length);
  const path = join(packCachePath(), `${digest(key.use, 16)}-${digest(key.content, 32)}`);
  await markInUse(path);
  setInterval(markInUse, MARK_EVERY_MS, path).unref();
  await removeStale(path);
  // One that gets its name after this moment is another process's new pack, and must not be taken for a damaged one.
  const existed = existsSync(path);
  if (await isSound(path)) return path;
  try {
    if (existed) await rm(path, { recursive: true, force: true });
    await writeAtomically(path, write);
  } catch (cause) {
    if (cause instanceof SlipstreamError) throw cause;
    const remedy = "set HF_ASSETS_CACHE to a folder that can be written, or serve the output of slipstream pack";
    const message = `cannot pack the model: ${(cause as Error).message}; ${remedy}`;
    throw new SlipstreamError("unavailable", message, { cause });
  }
  return path;
}

/** A read-only cache still serves. */
function markInUse(path: string): Promise<void> {
  return utimes(path, new Date(), new Date()).catch(() => {});
}

function isSound(path: string): Promise<boolean> {
  return readManifest({ path }).then(Boolean, () => false);
}

/** Processes that start together each write a pack of their own, and the first to finish gives it the name. */
async function writeAtomically(path: string, write: (path: string) => Promise<unknown>): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  const attemptPath = await mkdtemp(`${path}.`);
  try {
    await write(attemptPath);
    await rename(attemptPath, path);
  } catch (error) {
    if (!(await isSound(path))) throw error;
  } finally {
    await rm(attemptPath, { recursive: true, force: true });
  }
}

async function removeStale(wantedPath: string): Promise<void> {
  const [folder, wanted] = [dirname(wantedPath), basename(wantedPath)];
  for (const name of await readdir(folder).catch(() => [])) {
    const { use, unfinished } = CACHED_NAME.exec(name)?.groups ?? {};
    if (use === undefined || name === wanted) continue;
    const path = join(folder, name);
    const keptMs = unfinished || wanted.startsWith(use) ? SETTLED_MS : UNUSED_MS;
    // Another user's may not be ours to remove.
    if ((await idleMs(path)) > keptMs) await rm(path, { recursive: true, force: true }).catch(() => {});
  }
}

/** Since the folder was last used, or a file in it was written. */
async function idleMs(folder: string): Promise<number> {
  const paths = [folder, ...(await readdir(folder).catch(() => [])).map((name) => join(folder, name))];
  const changes = await Promise.all(paths.map((path) => stat(path).then(({ mtimeMs }) => mtimeMs, Date.now)));
  return Date.now() - Math.max(...changes);
}
