import { type Gateway, startGateway } from "@slipstream/gateway";
import { hasChatTemplate } from "@slipstream/model";
import type { Probes, ServedModel, SlipstreamError, TokenService } from "@slipstream/protocol";
import { type ApiFlags, DEFAULT_GRPC_PORT, DEFAULT_HOST } from "../flags/network.ts";
import type { Logger } from "../logger.ts";
import { print } from "../output.ts";
import { untilStopped } from "./until-stopped.ts";

const QUESTION = "What is the capital of France?";
const TEXT_TIMEOUT_MS = 30_000;

export interface ApiOptions {
  readonly service: TokenService;
  readonly flags: ApiFlags;
  readonly logger: Logger;
  /** The model to show a request for, where the command has one. */
  readonly model?: ServedModel;
  readonly fault?: Promise<SlipstreamError>;
  readonly live?: Probes["live"];
  onListening?(): void;
}

/** Serves HTTP and gRPC until the process is told to stop, and then finishes the requests that are open. */
export async function serveApi(options: ApiOptions): Promise<void> {
  const { service, flags, logger, model, fault, live, onListening } = options;
  const { host, port, grpcPort, apiKey: apiKeys } = flags;
  const gateway = await startGateway({ service, host, port, grpcPort, apiKeys, logger, live });
  try {
    const lines = [
      model ? `Serving ${model.name}` : "Serving the cluster's models",
      `  HTTP  ${gateway.httpUrl}`,
      `  gRPC  ${gateway.grpcAddress}`,
      ...(model ? await suggestRequests(gateway, model, apiKeys !== undefined) : []),
    ];
    await untilStopped(() => {
      onListening?.();
      print(lines.join("\n"));
    }, fault);
  } finally {
    await gateway.close();
  }
}

async function suggestRequests({ httpUrl, grpcAddress }: Gateway, model: ServedModel, needsKey: boolean) {
  const chats = hasChatTemplate(await model.textFiles(AbortSignal.timeout(TEXT_TIMEOUT_MS)));
  const input = chats ? { messages: [{ role: "user", content: QUESTION }] } : { prompt: "Once upon a time" };
  const body = JSON.stringify({ model: model.name, ...input, max_tokens: 64 });
  const key = needsKey ? ' -H "Authorization: Bearer $SLIPSTREAM_API_KEY"' : "";
  const lines = [
    "",
    "Try it from another terminal:",
    `  curl ${httpUrl}/v1/${chats ? "chat/" : ""}completions -H 'Content-Type: application/json'${key} \\`,
    `    -d '${body.replaceAll("'", `'\\''`)}'`,
  ];
  const command = process.env.npm_lifecycle_event === "start" ? "npm start --" : "slipstream";
  const url = grpcAddress === `${DEFAULT_HOST}:${DEFAULT_GRPC_PORT}` ? "" : ` --url ${grpcAddress}`;
  return chats ? [...lines, `  ${command} chat${url}`] : lines;
}
