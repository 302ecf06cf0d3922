import { SlipstreamError } from "./error.ts";

/** Node runs a timer at once if its delay is longer than this, which is 24 days. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

/** A timer for a time on the clock of `performance.now()`. It does not keep the process alive. */
export function atDeadline(deadlineMs: number, action: () => void): NodeJS.Timeout {
  return setTimeout(action, Math.min(Math.max(Math.ceil(deadlineMs - performance.now()), 1), LONGEST_DELAY_MS)).unref();
}

export function deadlineExceeded(): SlipstreamError {
  return new SlipstreamError("deadline_exceeded", "the request's deadline has passed");
}
