/** How often workers announce themselves and gateways renew their leases. */
export const HEARTBEAT_MS = 400;
/** A worker is lost once more beats than this pass in silence. Counting beats forgives a gateway's own stalls. */
export const MAX_SILENT_BEATS = 3;
/** A worker stops the work of a gateway that has been silent for this long. */
export const LEASE_MS = 3000;
/** A suspect request runs alone until it has made this many tokens. */
export const TRIAL_TOKENS = 16;
