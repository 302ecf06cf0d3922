import { hash } from "node:crypto";
import { once } from "node:events";
import { mkdir, realpath, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { SlipstreamError } from "@slipstream/protocol";

/**
 * Takes a folder for Redis's data until this process ends, since two servers would ruin one append-only file. By
 * default it is the first that is free of `cluster`, `cluster-2` and so on, in the user's data folder.
 */
export async function takeDataFolder(chosen: string | undefined): Promise<string> {
  const usual = join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "slipstream", "cluster");
  for (let number = 1; ; number++) {
    const folder = await create(chosen ?? (number === 1 ? usual : `${usual}-${number}`));
    if (await lock(folder)) return folder;
    if (chosen) throw new SlipstreamError("unavailable", `another cluster uses ${chosen}; give another --data-dir`);
  }
}

async function create(folder: string): Promise<string> {
  await mkdir(folder, { recursive: true, mode: 0o700 }).catch((cause: Error) => {
    throw new SlipstreamError("invalid_argument", `cannot keep data in ${folder}: ${cause.message}; give --data-dir`);
  });
  return realpath(folder);
}

/** The lock is a socket, which stops answering however its process ends. Its path must be short, so it lies apart. */
async function lock(folder: string): Promise<boolean> {
  const name = `slipstream-${hash("sha256", folder).slice(0, 24)}`;
  // Linux has names that need no file, and so leave none behind.
  if (process.platform === "linux") return listen(`\0${name}`);
  const path = join(tmpdir(), name);
  const caller = connect(path);
  const isHeld = await once(caller, "connect").then(Boolean, () => false);
  caller.destroy();
  return !isHeld && rm(path, { force: true }).then(() => listen(path));
}

async function listen(path: string): Promise<boolean> {
  const holder = createServer((socket) => socket.destroy()).unref();
  return once(holder.listen(path), "listening").then(Boolean, (error: NodeJS.ErrnoException) => {
    if (error.code !== "EADDRINUSE") throw error;
    return false;
  });
}
