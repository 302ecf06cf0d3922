import { createHash, randomUUID } from "node:crypto";
import { constants, existsSync } from "node:fs";
import { type FileHandle, mkdir, open, rename, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { SlipstreamError } from "@slipstream/protocol";
import type { HubFile } from "./cache.ts";

export interface BlobDownload {
  readonly name: string;
  readonly file: HubFile;
  readonly blobPath: string;
  read(startBytes: number): AsyncIterable<Uint8Array>;
  onProgress(doneBytes: number): void;
  readonly signal: AbortSignal | undefined;
}

const READ_AHEAD_CHUNKS = 64;
const POLL_MS = 100;
/** A partial file that has not grown for this long is taken over. */
const TAKE_OVER_MS = 1500;

/**
 * Downloads one file into the cache, resuming what any process left. There is no lock to go stale. All processes share
 * one partial file and write the same bytes at the same offsets, so the file is always a prefix of the whole; one that
 * finds itself behind stops and watches. The blob appears only by renaming a file whose checksum is right.
 */
export async function downloadBlob(download: BlobDownload): Promise<void> {
  const { blobPath, file } = download;
  const partialPath = `${blobPath}.partial`;
  await mkdir(dirname(blobPath), { recursive: true });
  const earlier = await stat(blobPath).catch(() => undefined);
  if (earlier && earlier.size !== file.size) await rm(blobPath, { force: true });
  while (!existsSync(blobPath)) {
    const partial = await open(partialPath, constants.O_RDWR | constants.O_CREAT);
    try {
      let doneBytes = await watch(partial, download);
      while (doneBytes < file.size && !existsSync(blobPath)) {
        doneBytes = (await append(partial, doneBytes, download)) ?? (await watch(partial, download));
      }
      if (existsSync(blobPath)) await rm(partialPath, { force: true });
      else await publish(partial, partialPath, download);
    } finally {
      await partial.close();
    }
  }
  download.onProgress(file.size);
}

/** Waits while another process is filling the file, and gives its size. */
async function watch(partial: FileHandle, { file, blobPath, onProgress, signal }: BlobDownload): Promise<number> {
  let doneBytes = 0;
  for (let quietMs = 0; quietMs < TAKE_OVER_MS; quietMs += POLL_MS) {
    const { size } = await partial.stat();
    if (size > doneBytes) quietMs = 0;
    doneBytes = size;
    onProgress(doneBytes);
    if (doneBytes === 0 || doneBytes >= file.size || existsSync(blobPath)) break;
    await sleep(POLL_MS, undefined, { signal });
  }
  return doneBytes;
}

/** Writes more of the file, as a rule all of it, and gives its size. Gives undefined on finding another process ahead. */
async function append(partial: FileHandle, startBytes: number, download: BlobDownload): Promise<number | undefined> {
  let position = startBytes;
  const arriving = Readable.from(download.read(startBytes), { highWaterMark: READ_AHEAD_CHUNKS });
  for await (const first of arriving as AsyncIterable<Uint8Array>) {
    if ((await partial.stat()).size > position) return undefined;
    // All that arrived during the last write goes in one.
    const chunks: Uint8Array[] = [first, ...Array.from({ length: arriving.readableLength }, () => arriving.read())];
    const { bytesWritten } = await partial.writev(chunks, position);
    position += bytesWritten;
    const isShort = bytesWritten < chunks.reduce((sum, { length }) => sum + length, 0);
    if (isShort || position > download.file.size) return position;
    download.onProgress(position);
  }
  if (position < download.file.size)
    throw new SlipstreamError("unavailable", `the download of ${download.name} ended early`);
  return position;
}

async function publish(
  partial: FileHandle,
  partialPath: string,
  { name, file, blobPath }: BlobDownload,
): Promise<void> {
  const [intact] = await Promise.all([hasChecksum(partial, file), partial.sync()]);
  // Meanwhile the shared name may have passed to another file. Under a name of our own, that can be checked.
  const ownPath = `${partialPath}.${randomUUID()}`;
  try {
    await rename(partialPath, ownPath);
    const same = (await stat(ownPath, { bigint: true })).ino === (await partial.stat({ bigint: true })).ino;
    await (same && intact ? rename(ownPath, blobPath) : rm(ownPath));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  }
  if (!intact) throw new SlipstreamError("unavailable", `${name} was downloaded, but its checksum is not the hub's`);
}

async function hasChecksum(partial: FileHandle, file: HubFile): Promise<boolean> {
  const hash = file.lfs_sha256 ? createHash("sha256") : createHash("sha1").update(`blob ${file.size}\0`);
  const buffer = Buffer.allocUnsafe(1 << 20);
  for (let position = 0; ; ) {
    const { bytesRead } = await partial.read(buffer, 0, buffer.length, position);
    if (bytesRead === 0) return hash.digest("hex") === (file.lfs_sha256 ?? file.blob_id);
    hash.update(buffer.subarray(0, bytesRead));
    position += bytesRead;
  }
}
