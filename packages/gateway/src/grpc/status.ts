import { type StatusObject, status } from "@grpc/grpc-js";
import type { ErrorCode } from "@slipstream/protocol";
import type { Exchange } from "../exchange/exchange.ts";
import { renameField } from "../field-names.ts";
import { idMetadata } from "./exchange.ts";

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

/** Fails the exchange, and words the failure for gRPC. */
export function failWithStatus(error: unknown, exchange: Exchange): StatusObject {
  const { code, message } = exchange.fail(renameField(error, protoName));
  // Going through UTF-8 also replaces half characters, on which grpc-js would throw.
  const details = Buffer.from(message).toString("utf8", 0, DETAILS_BYTES);
  return { code: STATUS_BY_CODE[code], details, metadata: idMetadata(exchange) };
}

function protoName(field: string): string {
  if (field === "tokens") return "token_ids";
  return field.replace(/^(prompt(?:s\[\d+\])?)\.(messages|chat_template_kwargs)/, "$1.chat.$2");
}
