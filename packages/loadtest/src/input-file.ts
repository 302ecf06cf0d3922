import { readFile, stat } from "node:fs/promises";
import { SlipstreamError } from "@slipstream/protocol";

const MAX_FILE_MIB = 256;

export async function readInputFile(path: string): Promise<Buffer> {
  try {
    if ((await stat(path)).size > MAX_FILE_MIB * 2 ** 20) throw new Error(`it is larger than ${MAX_FILE_MIB} MiB`);
    return await readFile(path);
  } catch (cause) {
    throw new SlipstreamError("invalid_argument", `cannot read ${path}: ${(cause as Error).message}`, { cause });
  }
}
