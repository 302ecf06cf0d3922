import type { IncomingMessage, ServerResponse } from "node:http";
import { isIP } from "node:net";
import { isLoopbackAddress, SlipstreamError } from "@slipstream/protocol";

const PREFLIGHT_CACHE_S = "600";

function isListed(origin: string, origins: readonly string[]): boolean {
  return origins.includes("*") || origins.includes(origin);
}

/** Lets the listed origins read the response. Answers the request if it is their preflight, and says whether it was. */
export function answerCors({ method, headers }: IncomingMessage, response: ServerResponse, origins: readonly string[]) {
  if (origins.length > 0) response.setHeader("vary", "origin");
  if (headers.origin === undefined || !isListed(headers.origin, origins)) return false;
  response.setHeader("access-control-allow-origin", headers.origin);
  response.setHeader("access-control-expose-headers", "x-request-id, retry-after");
  if (method !== "OPTIONS") return false;
  response.writeHead(204, {
    "access-control-allow-methods": "GET, POST, DELETE",
    "access-control-allow-headers": headers["access-control-request-headers"] ?? "",
    "access-control-max-age": PREFLIGHT_CACHE_S,
  });
  response.end();
  return true;
}

/**
 * For a server without keys. A page that points its own host name at this address is no other origin to a browser,
 * so the lack of CORS does not stop it. Its posts still name their origin.
 */
export function refuseStrangePage({ headers: { origin, host } }: IncomingMessage, origins: readonly string[]): void {
  if (origin === undefined || isListed(origin, origins) || isOwnPage(origin, host)) return;
  throw new SlipstreamError("unauthenticated", "a web page may call this server only if --cors-origin names it");
}

/**
 * For what a server without keys has stored. Such a page's reads name no origin, but do name its host. A server that is
 * reached at any address but loopback was told to serve anyone.
 */
export function refuseStrangeHost({ headers: { host }, socket }: IncomingMessage, origins: readonly string[]): void {
  if (host === undefined || !isLoopbackAddress(socket.localAddress ?? "127.0.0.1")) return;
  const named = [`http://${host}`, `https://${host}`];
  if (named.some((origin) => isListed(origin, origins) || isFixed(URL.parse(origin)))) return;
  const places = "at localhost, an IP address or a host that --cors-origin names";
  throw new SlipstreamError("unauthenticated", `without --api-key, this is served only ${places}`);
}

/** The status page. */
function isOwnPage(origin: string, host: string | undefined): boolean {
  const url = URL.parse(origin);
  return url?.host === host && isFixed(url);
}

/** Whether it is an address that nobody can point elsewhere. */
function isFixed(url: URL | null): boolean {
  return url !== null && (url.hostname === "localhost" || isIP(url.hostname.replace(/^\[|\]$/g, "")) !== 0);
}
