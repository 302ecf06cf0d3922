import { AuthorizationError, type ConnectionOptions, connect, type NatsConnection } from "@nats-io/transport-node";
import { SlipstreamError } from "@slipstream/protocol";

export const RETRY_MS = 250;

/** The client's defaults give up after ten tries, and take minutes to notice a dead link. */
const PERSISTENCE: ConnectionOptions = {
  maxReconnectAttempts: -1,
  reconnectTimeWait: RETRY_MS,
  ignoreAuthErrorAbort: true,
  pingInterval: 3000,
  maxPingOut: 3,
  timeout: 3000,
};

export interface NatsServer {
  /** Free of credentials, and so fit for a log. */
  readonly address: string;
  readonly options: ConnectionOptions;
}

/** The client reads no credentials from a URL, so they are taken out here. No message repeats the URL. */
export function parseNatsUrl(text: string): NatsServer {
  try {
    const url = new URL(text.includes("://") ? text : `nats://${text}`);
    if (!["nats:", "tls:"].includes(url.protocol) || url.hostname === "") throw new TypeError("not a NATS URL");
    const user = decodeURIComponent(url.username);
    const pass = decodeURIComponent(url.password);
    const credentials = pass ? { user, pass } : { token: user || undefined };
    const tls = url.protocol === "tls:" ? {} : undefined;
    return { address: url.host, options: { ...PERSISTENCE, ...credentials, servers: url.host, tls } };
  } catch {
    throw new SlipstreamError("invalid_argument", "--nats must look like nats://[USER:PASSWORD@]HOST[:PORT]");
  }
}

/** One try. Once connected, the client reconnects by itself for ever. */
export async function dial({ address, options }: NatsServer): Promise<NatsConnection | SlipstreamError> {
  try {
    return await connect(options);
  } catch (cause) {
    if (cause instanceof AuthorizationError) {
      return new SlipstreamError("unauthenticated", `NATS at ${address} refused the credentials in --nats`, { cause });
    }
    const reason = cause instanceof Error ? cause.message : String(cause);
    return new SlipstreamError("unavailable", `cannot reach NATS at ${address}: ${reason}`, { cause });
  }
}
