import { once } from "node:events";
import type { SlipstreamError } from "@slipstream/protocol";
import { stopSignal } from "../stop-signal.ts";

/**
 * Says that the role is ready, then resolves at a stop signal or throws the fault. Until it is called a signal ends
 * the process at once, which is right while there is no request to finish.
 */
export async function untilStopped(announce: () => void, fault?: Promise<SlipstreamError>): Promise<void> {
  const stopped = once(stopSignal(), "abort").then(() => undefined);
  announce();
  const failure = await Promise.race([stopped, fault ?? stopped]);
  if (failure) throw failure;
}
