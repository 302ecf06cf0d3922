import { constants } from "node:os";
import { SlipstreamError } from "@slipstream/protocol";

/** Under `npm start`, one Ctrl-C arrives twice: from the terminal, and passed on by npm. */
const ECHO_MS = 500;

/** Aborts at the first SIGINT, SIGTERM or SIGHUP, so that a command can wind down. A second one ends the process. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  let firstAtMs: number | undefined;
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => {
      firstAtMs ??= performance.now();
      if (performance.now() - firstAtMs > ECHO_MS) process.exit(128 + constants.signals[name]);
      controller.abort(new SlipstreamError("cancelled", `stopped by ${name}`));
    });
  }
  return controller.signal;
}
