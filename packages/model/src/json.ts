import { readFile } from "node:fs/promises";
import { SlipstreamError } from "@slipstream/protocol";
import type { z } from "zod";

/** A fault in a model's files. */
export function modelError(message: string, cause?: unknown): SlipstreamError {
  const reason = cause instanceof Error ? `: ${cause.message.replace(/\s+/g, " ")}` : "";
  return new SlipstreamError("invalid_argument", message + reason, { cause });
}

/** A file's text, or undefined where there is no such file. */
export async function readText(path: string): Promise<string | undefined> {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    throw modelError(`cannot read ${path}`, error);
  }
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
