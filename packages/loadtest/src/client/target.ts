import { SlipstreamError } from "@slipstream/protocol";
import type { Client } from "./client.ts";
import { openAiClient } from "./openai.ts";

const SCHEMES = ["http:", "https:", "grpc:", "grpcs:"];

/** A server to measure. */
export interface Target {
  readonly name: string;
  readonly url: URL;
  /** By default the one model that the server lists. */
  readonly model?: string;
  readonly apiKey?: string;
}

/** Reads `URL` or `NAME=URL`. */
export function parseTarget(text: string): Target {
  const [, name, address = ""] = /^(?:((?:(?!:\/\/)[^=])+)=)?(.*)$/s.exec(text) ?? [];
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url?.username || url?.password || url?.search) {
    throw new SlipstreamError("invalid_argument", "--url takes no password or query; give a key with --api-key");
  }
  if (!url || !SCHEMES.includes(url.protocol) || url.host === "") {
    throw new SlipstreamError(
      "invalid_argument",
      `--url "${text}" is not an address such as http://127.0.0.1:8000, grpc://127.0.0.1:50051 or NAME=http://...`,
    );
  }
  return { name: name ?? url.href.replace(/\/$/, ""), url };
}

/** `extraBody` is for HTTP alone. gRPC is loaded only where it is used. */
export async function connect(target: Target, extraBody: Readonly<Record<string, unknown>>): Promise<Client> {
  if (target.url.protocol.startsWith("http")) return openAiClient(target.url, target.apiKey, extraBody);
  const { grpcClient } = await import("./grpc.ts");
  return grpcClient(target.url, target.apiKey);
}
