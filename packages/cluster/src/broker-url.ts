import { readFileSync } from "node:fs";
import { SlipstreamError } from "@slipstream/protocol";

const TLS_FILES = ["ca", "cert", "key"];

export interface BrokerKind {
  readonly flag: string;
  readonly plainScheme: string;
  readonly tlsScheme: string;
  /** What may follow the host and port. */
  readonly path: RegExp;
  /** Query parameters that name a file, besides those of TLS. */
  readonly files: readonly string[];
}

export interface BrokerUrl {
  /** Free of credentials, and so fit for a log. */
  readonly address: string;
  readonly hostname: string;
  readonly port: number | undefined;
  readonly user: string | undefined;
  readonly password: string | undefined;
  readonly path: string;
  readonly tls: { readonly ca?: string; readonly cert?: string; readonly key?: string } | undefined;
  /** The content of each file that the query names. */
  readonly files: Readonly<Record<string, string>>;
}

/** One URL holds all that it takes to reach NATS or Redis. No message repeats it, since it may hold a password. */
export function parseBrokerUrl(text: string, kind: BrokerKind): BrokerUrl {
  const { url, user, password } = splitUrl(text.trim(), kind);
  const secure = url.protocol === `${kind.tlsScheme}:`;
  const files = readFiles(url.searchParams, kind, secure);
  const { ca, cert, key } = files;
  if (!cert !== !key) throw refusal(kind, "needs both cert= and key=, or neither");
  return {
    address: url.host,
    hostname: url.hostname.replace(/^\[(.*)\]$/, "$1"),
    port: url.port ? Number(url.port) : undefined,
    user: user || undefined,
    password: password || undefined,
    path: url.pathname.slice(1),
    tls: secure ? { ca, cert, key } : undefined,
    files,
  };
}

function splitUrl(text: string, kind: BrokerKind): { url: URL; user: string; password: string } {
  const { plainScheme, tlsScheme } = kind;
  try {
    const url = new URL(text.includes("://") ? text : `${plainScheme}://${text}`);
    const known = [`${plainScheme}:`, `${tlsScheme}:`].includes(url.protocol);
    if (!known || !url.hostname || url.hash || !kind.path.test(url.pathname)) throw new TypeError("another URL");
    return { url, user: decodeURIComponent(url.username), password: decodeURIComponent(url.password) };
  } catch {
    const form = `${plainScheme}://[USER:PASSWORD@]HOST[:PORT], or ${tlsScheme}:// for TLS`;
    throw refusal(kind, `must look like ${form}; write / ? # and % in a password as %2F %3F %23 and %25`);
  }
}

function readFiles(query: URLSearchParams, kind: BrokerKind, secure: boolean): Record<string, string> {
  const known = [...TLS_FILES, ...kind.files];
  const files: Record<string, string> = {};
  for (const [name, path] of query) {
    if (!known.includes(name)) throw refusal(kind, `takes only these parameters: ${known.join(", ")}`);
    if (!secure && TLS_FILES.includes(name)) throw refusal(kind, `has ${name}=, so it must use ${kind.tlsScheme}://`);
    try {
      // The NATS client reads credentials only if every line ends in a bare newline.
      files[name] = `${readFileSync(path, "utf8").trim().replaceAll("\r\n", "\n")}\n`;
    } catch (error) {
      throw refusal(kind, `names a ${name} file that cannot be read: ${(error as Error).message}`);
    }
    if (!files[name].includes("-----BEGIN ")) throw refusal(kind, `names a ${name} file with no -----BEGIN line`);
  }
  return files;
}

function refusal({ flag }: BrokerKind, problem: string): SlipstreamError {
  return new SlipstreamError("invalid_argument", `${flag} ${problem}`);
}
