/** Gateways listen here for announcements. */
export const ANNOUNCEMENTS = "slipstream.announcements";
/** Workers listen here, and announce themselves at once to a gateway that has just connected. */
export const ROLL_CALL = "slipstream.roll-call";

export function workerSubject(workerId: string): string {
  return `slipstream.worker.${workerId}`;
}

export function gatewaySubject(gatewayId: string): string {
  return `slipstream.gateway.${gatewayId}`;
}
