import { SlipstreamError } from "@slipstream/protocol";

/** The part of pino's interface that the gateway uses. */
export interface Logger {
  error(fields: object, message: string): void;
}

/** What a client is told. An unexpected error goes to the log alone, since its message could hold anything. */
export function toFailure(error: unknown, logger: Logger): SlipstreamError {
  const expected = error instanceof SlipstreamError;
  if (!expected || error.code === "internal") logger.error({ err: error }, "a request failed");
  return expected ? error : new SlipstreamError("internal", "the request failed inside the server; see its log");
}
