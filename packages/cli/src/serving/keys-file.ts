import { SlipstreamError } from "@slipstream/protocol";

/** Shorter words are refused, so that a heading or a note never becomes a key. */
const MIN_KEY_LENGTH = 16;
const ENTRY = /^([\p{L}\p{N}_][\p{L}\p{M}\p{N}_.@-]{0,63})\s*[\s:=,;]\s*(\S+)$/u;
/** What a bearer token may hold, by RFC 6750. */
const KEY = /^[\w.~+/-]+=*$/;

/** Reads lines of `TENANT KEY`, and returns each key's tenant. A refusal quotes nothing, since that may be a key. */
export function parseKeysFile(text: string, path: string): Map<string, string> {
  const tenantsByKey = new Map<string, string>();
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const refusal = (problem: string) =>
      new SlipstreamError("invalid_argument", `${path}, line ${index + 1}: ${problem}`);
    const entry = line.replace(/(^|\s)#.*/s, "").trim();
    if (entry === "") continue;
    const [, name, key] = ENTRY.exec(entry) ?? [];
    if (name === undefined || key === undefined) {
      throw refusal("expected a tenant's name and one key, without quotes; a comment starts with #");
    }
    if (!KEY.test(key)) throw refusal("a key may hold only ASCII letters, digits and - . _ ~ + /, with = at its end");
    if (key.length < MIN_KEY_LENGTH)
      throw refusal(`the key must come second, with ${MIN_KEY_LENGTH} characters or more`);
    const tenant = name.normalize();
    if ((tenantsByKey.get(key) ?? tenant) !== tenant) throw refusal("an earlier line gives this key to another tenant");
    tenantsByKey.set(key, tenant);
  }
  return tenantsByKey;
}
