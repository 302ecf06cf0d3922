import { readFile, stat } from "node:fs/promises";
import { parseJsonText, SlipstreamError } from "@slipstream/protocol";
import type { z } from "zod";

const MAX_FILE_MIB = 256;

export async function readInputFile(path: string): Promise<Buffer> {
  try {
    if ((await stat(path)).size > MAX_FILE_MIB * 2 ** 20) throw new Error(`it is larger than ${MAX_FILE_MIB} MiB`);
    return await readFile(path);
  } catch (cause) {
    throw new SlipstreamError("invalid_argument", `cannot read ${path}: ${(cause as Error).message}`, { cause });
  }
}

/** `expected` says what belongs there. */
export function parseJson<T>(text: string, schema: z.ZodType<T>, place: string, expected: string): T {
  const result = schema.safeParse(parseJsonText(text, place, expected));
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const field = issue?.path.length ? `"${issue.path.join(".")}": ` : "";
  throw new SlipstreamError("invalid_argument", `${place}: ${field}${issue?.message}; expected ${expected}`);
}
