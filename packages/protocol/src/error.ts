/** Why a request or a start-up failed. Adapters map a code to an HTTP status, a gRPC status or an exit code. */
export type ErrorCode =
  | "invalid_argument"
  | "not_found"
  | "unauthenticated"
  | "overloaded"
  | "unavailable"
  | "cancelled"
  | "deadline_exceeded"
  | "internal";

/** The one error class. Its message is a single line meant for the user, and never holds prompt text. */
export class SlipstreamError extends Error {
  override readonly name = "SlipstreamError";
  readonly code: ErrorCode;
  /** The request field at fault, where there is one. */
  readonly field: string | undefined;

  constructor(code: ErrorCode, message: string, options: { field?: string; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.code = code;
    this.field = options.field;
  }
}

/** A refusal whose message starts with the field, so that an adapter can put in its own name for that field. */
export function invalidField(field: string, problem: string): SlipstreamError {
  return new SlipstreamError("invalid_argument", `${field} ${problem}`, { field });
}

/** The error with which work ends when its signal aborts. */
export function abortError({ reason }: AbortSignal): SlipstreamError {
  if (reason instanceof SlipstreamError) return reason;
  return new SlipstreamError("cancelled", "the request was cancelled", { cause: reason });
}
