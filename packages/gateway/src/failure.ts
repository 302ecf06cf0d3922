import { SlipstreamError } from "@slipstream/protocol";

/** The part of pino's interface that the gateway uses. */
export interface Logger {
  info(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

/** What a client is told. An unexpected error's message could quote a request, so the log gets only where it arose. */
export function toFailure(error: unknown, logger: Logger, requestId: string): SlipstreamError {
  if (error instanceof SlipstreamError) {
    if (error.code === "internal") logger.error({ requestId, reason: error.message }, "a request failed");
    return error;
  }
  const { name, message = "", stack = "", code } = Object(error) as Partial<NodeJS.ErrnoException>;
  const messageAt = stack.indexOf(message);
  const frames = messageAt < 0 ? [] : stack.slice(messageAt + message.length).match(/(?<=^ +at ).+/gm);
  logger.error({ requestId, type: name, code, frames }, "a request failed");
  return new SlipstreamError("internal", "the request failed inside the server; see its log");
}
