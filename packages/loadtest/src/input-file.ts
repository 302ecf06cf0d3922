import { readFile, stat } from "node:fs/promises";
import { SlipstreamError } from "@slipstream/protocol";
import type { z } from "zod";

const MAX_FILE_MIB = 256;
const UTF8 = new TextDecoder("utf-8", { fatal: true });

export async function readInputFile(path: string): Promise<Buffer> {
  try {
    if ((await stat(path)).size > MAX_FILE_MIB * 2 ** 20) throw new Error(`it is larger than ${MAX_FILE_MIB} MiB`);
    return await readFile(path);
  } catch (cause) {
    throw new SlipstreamError("invalid_argument", `cannot read ${path}: ${(cause as Error).message}`, { cause });
  }
}

/** Drops a byte order mark. `place` names the file or line in a refusal. */
export function decodeText(bytes: Uint8Array, place: string): string {
  try {
    return UTF8.decode(bytes);
  } catch {
    throw new SlipstreamError("invalid_argument", `${place}: not UTF-8 text; save the file as UTF-8`);
  }
}

/** `expected` says what belongs there. The refusal quotes none of the text, which may be a prompt. */
export function parseJson<T>(text: string, schema: z.ZodType<T>, place: string, expected: string): T {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    const position = /position (\d+)/.exec((error as Error).message)?.[1];
    const where = position === undefined ? "" : ` at character ${Number(position) + 1}`;
    throw new SlipstreamError("invalid_argument", `${place}: not valid JSON${where}; expected ${expected}`);
  }
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = issue?.path.length ? `"${issue.path.join(".")}": ` : "";
  throw new SlipstreamError("invalid_argument", `${place}: ${field}${issue?.message}; expected ${expected}`);
}
