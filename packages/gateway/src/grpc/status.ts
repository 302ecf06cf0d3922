import { type Metadata, status } from "@grpc/grpc-js";
import type { ErrorCode } from "@slipstream/protocol";
import { type Logger, toFailure } from "../failure.ts";
import { renameField } from "../field-names.ts";

const STATUS_BY_CODE: Record<ErrorCode, status> = {
  invalid_argument: status.INVALID_ARGUMENT,
  unauthenticated: status.UNAUTHENTICATED,
  not_found: status.NOT_FOUND,
  overloaded: status.RESOURCE_EXHAUSTED,
  cancelled: status.CANCELLED,
  internal: status.INTERNAL,
  unavailable: status.UNAVAILABLE,
  deadline_exceeded: status.DEADLINE_EXCEEDED,
};

/** The text travels in a header, percent-encoded, and many clients take 8 KiB of headers at most. */
const DETAILS_BYTES = 2048;

export function toStatus(error: unknown, logger: Logger): { code: status; details: string } {
  const { code, message } = toFailure(renameField(error, protoName), logger);
  // Going through UTF-8 also replaces half characters, on which grpc-js would throw.
  return { code: STATUS_BY_CODE[code], details: Buffer.from(message).toString("utf8", 0, DETAILS_BYTES) };
}

function protoName(field: string): string {
  if (field === "tokens") return "token_ids";
  return field.replace(/^(prompt(?:s\[\d+\])?)\.(messages|chat_template_kwargs)/, "$1.chat.$2");
}

export function authorizationOf(call: { readonly metadata: Metadata }): string | undefined {
  return call.metadata.get("authorization")[0]?.toString();
}
