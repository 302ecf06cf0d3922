import {
  AuthorizationError,
  type ConnectionOptions,
  connect,
  credsAuthenticator,
  type NatsConnection,
} from "@nats-io/transport-node";
import { SlipstreamError } from "@slipstream/protocol";
import { type BrokerKind, parseBrokerUrl } from "../broker-url.ts";

export const RETRY_MS = 250;

const NATS_URL: BrokerKind = { flag: "--nats", plainScheme: "nats", tlsScheme: "tls", path: /^\/?$/, files: ["creds"] };

/** The client's defaults give up after ten tries, and take minutes to notice a dead link. */
const PERSISTENCE: ConnectionOptions = {
  maxReconnectAttempts: -1,
  reconnectTimeWait: RETRY_MS,
  reconnectJitterTLS: RETRY_MS,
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

/** The client reads no credentials from a URL, so they are taken out here. */
export function parseNatsUrl(text: string): NatsServer {
  const { address, hostname, user, password, tls, files } = parseBrokerUrl(text, NATS_URL);
  const credentials = password ? { user, pass: password } : { token: user };
  const authenticator = files.creds === undefined ? undefined : credsAuthenticator(Buffer.from(files.creds));
  // Without `host`, the certificate of a server that is named by its IP address is checked against "localhost".
  const secure = tls && { ...tls, host: hostname };
  return { address, options: { ...PERSISTENCE, ...credentials, authenticator, servers: address, tls: secure } };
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
