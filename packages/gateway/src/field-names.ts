import { SlipstreamError } from "@slipstream/protocol";

/** Gives a refusal the name that the client used for the field, where that is not the request path's name for it. */
export function renameField(error: unknown, rename: (field: string) => string): unknown {
  if (!(error instanceof SlipstreamError) || error.field === undefined) return error;
  const field = rename(error.field);
  const message = error.message.startsWith(error.field)
    ? field + error.message.slice(error.field.length)
    : error.message;
  return new SlipstreamError(error.code, message, { field, cause: error.cause });
}
