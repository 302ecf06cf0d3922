import { constants } from "node:os";
import { SlipstreamError } from "@slipstream/protocol";

/** Aborts at the first SIGINT, SIGTERM or SIGHUP, so that a command can wind down. A second one ends the process. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => {
      if (controller.signal.aborted) process.exit(128 + constants.signals[name]);
      controller.abort(new SlipstreamError("cancelled", `stopped by ${name}`));
    });
  }
  return controller.signal;
}
