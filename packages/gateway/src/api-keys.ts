import { createHash } from "node:crypto";
import { SlipstreamError } from "@slipstream/protocol";

/** Throws unless the value of an `authorization` header lets its request in. */
export type Authenticate = (authorization: string | undefined) => void;

/** Keys are compared by digest, so the time taken says nothing about them. With no keys, everyone is let in. */
export function bearerAuthentication(keys: readonly string[]): Authenticate {
  const digests = new Set(keys.map(digest));
  return (authorization) => {
    if (digests.size === 0) return;
    const key = /^Bearer +(.+)$/i.exec(authorization ?? "")?.[1];
    if (key !== undefined && digests.has(digest(key))) return;
    throw new SlipstreamError("unauthenticated", 'a valid API key is needed, as "authorization: Bearer KEY"');
  };
}

function digest(key: string): string {
  return createHash("sha256").update(key).digest("base64");
}
