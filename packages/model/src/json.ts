import { readFile } from "node:fs/promises";
import { decodeText, SlipstreamError } from "@slipstream/protocol";
import type { z } from "zod";

/** A fault in a model's files. */
export function modelError(message: string, cause?: unknown): SlipstreamError {
  const reason = cause instanceof Error ? `: ${cause.message.replace(/\s+/g, " ")}` : "";
  return new SlipstreamError("invalid_argument", message + reason, { cause });
}

/** A file's text, or undefined where there is no such file. */
export async function readText(path: string): Promise<string | undefined> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return undefined;
    throw modelError(`cannot read ${path}`, error);
  });
  return bytes && decodeText(bytes, path);
}

/** Checks a value from the file `fileName`. An error names the file and the key. */
export function parseAs<T>(schema: z.ZodType<T>, value: unknown, fileName: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const { path = [], message } = result.error.issues[0] ?? {};
  throw modelError(`${fileName}: ${path.length > 0 ? `${path.join(".")}: ` : ""}${message}`);
}

export function parseJson<T>(schema: z.ZodType<T>, text: string, fileName: string): T {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw modelError(`${fileName} is not valid JSON`, error);
  }
  return parseAs(schema, value, fileName);
}
