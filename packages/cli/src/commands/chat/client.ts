import { credentials, Metadata, type ServiceError, status } from "@grpc/grpc-js";
import { SlipstreamError } from "@slipstream/protocol";
import {
  type ChatMessage,
  FinishReason,
  GenerateStreamRequest,
  type GenerateStreamResponse,
  InferenceServiceClient,
} from "@slipstream/protocol/v1";
import type { ChatFlags } from "../chat.ts";

const CONNECT_TIMEOUT_MS = 10_000;

export type Turn = Pick<ChatMessage, "role" | "content">;

export interface Piece {
  readonly text: string;
  readonly reasoning: string;
  readonly tokens: number;
  /** On the last piece of an answer that a limit cut short. */
  readonly truncated: boolean;
}

/** A connection to one server. Its failures are `SlipstreamError`s that say what to do. */
export class ChatClient {
  readonly #flags: ChatFlags;
  readonly #service: InferenceServiceClient;
  readonly #metadata = new Metadata();

  constructor(flags: ChatFlags) {
    const [, scheme, address] = /^(?:(grpcs?):\/\/)?([\w.:[\]-]+)\/?$/.exec(flags.url) ?? [];
    if (!address)
      throw new SlipstreamError("invalid_argument", "--url must be a gRPC address, such as 127.0.0.1:50051");
    if (flags.apiKey) this.#metadata.set("authorization", `Bearer ${flags.apiKey}`);
    const security = scheme === "grpcs" ? credentials.createSsl() : credentials.createInsecure();
    this.#service = new InferenceServiceClient(`dns:${address}`, security);
    this.#flags = flags;
  }

  modelNames(): Promise<string[]> {
    return new Promise((resolve, reject) => {
      this.#service.listModels({}, this.#metadata, { deadline: Date.now() + CONNECT_TIMEOUT_MS }, (error, list) => {
        if (!error) resolve(list.models.map(({ name }) => name));
        else if (error.code === status.UNAUTHENTICATED)
          reject(new SlipstreamError("unauthenticated", "the server needs a valid --api-key"));
        else reject(this.#unreachable(error));
      });
    });
  }

  /** Ends quietly when the signal aborts. */
  async *answer(messages: readonly Turn[], signal: AbortSignal): AsyncGenerator<Piece> {
    const { model, system, maxTokens, temperature, seed } = this.#flags;
    const request = GenerateStreamRequest.fromPartial({
      model,
      prompts: [{ chat: { messages: [...(system ? [{ role: "system", content: system }] : []), ...messages] } }],
      parameters: { maxTokens, temperature, seed: seed === undefined ? undefined : BigInt(seed) },
    });
    const call = this.#service.generateStream(request, this.#metadata);
    signal.addEventListener("abort", () => call.cancel());
    try {
      for await (const { choices } of call as AsyncIterable<GenerateStreamResponse>) {
        for (const { text, reasoning, tokenIds, finishReason } of choices) {
          const truncated = finishReason === FinishReason.FINISH_REASON_LENGTH;
          yield { text, reasoning, tokens: tokenIds.length, truncated };
        }
      }
    } catch (cause) {
      if (!signal.aborted) throw new SlipstreamError("unavailable", (cause as ServiceError).details, { cause });
    }
  }

  close(): void {
    this.#service.close();
  }

  #unreachable(cause: ServiceError): SlipstreamError {
    const advice = "start one with `slipstream serve`, or give its gRPC address with --url";
    return new SlipstreamError("unavailable", `no Slipstream server answers at ${this.#flags.url}; ${advice}`, {
      cause,
    });
  }
}
