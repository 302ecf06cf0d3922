import type { handleUnaryCall, Server } from "@grpc/grpc-js";
import * as v1 from "@slipstream/protocol/v1";
import type { AdapterContext } from "../adapter.ts";
import type { Exchange } from "../exchange/exchange.ts";
import { collect } from "../path/output.ts";
import { admit, idMetadata, notingSizes, openExchange } from "./exchange.ts";
import { fromGenerateRequest, fromPrompt, toChoice, toHeader } from "./messages.ts";
import { failWithStatus } from "./status.ts";
import { type StreamCall, StreamWriter, serializeStreamMessage } from "./stream-writer.ts";

/** Serves `slipstream.v1.InferenceService`. */
export function addInference(server: Server, { path, exchanges }: AdapterContext): void {
  function unary<Request extends object, Response>(
    answer: (request: Request, exchange: Exchange) => Promise<Response>,
  ): handleUnaryCall<Request, Response> {
    return async (call, respond) => {
      const exchange = openExchange(call, exchanges);
      try {
        admit(call, exchange);
        const response = await answer(call.request, exchange);
        exchange.end();
        call.sendMetadata(idMetadata(exchange));
        respond(null, response);
      } catch (error) {
        respond(failWithStatus(error, exchange));
      }
    };
  }

  async function generateStream(call: StreamCall): Promise<void> {
    const exchange = openExchange(call, exchanges);
    const writer = new StreamWriter(call, idMetadata(exchange));
    try {
      admit(call, exchange);
      const usage = await path.generate(fromGenerateRequest(call.request), writer, exchange);
      exchange.end();
      writer.finish(usage);
    } catch (error) {
      const status = failWithStatus(error, exchange);
      if (!call.cancelled) writer.fail(status);
    }
  }

  const handlers: v1.InferenceServiceServer = {
    generateStream,
    generate: unary(async (request, exchange) => {
      const { header, choices, usage } = await collect((sink) =>
        path.generate(fromGenerateRequest(request), sink, exchange),
      );
      return { header: toHeader(header), choices: choices.map((choice) => toChoice(choice, header.codec)), usage };
    }),
    tokenize: unary(async (request, exchange) => {
      const { tokens, maxModelTokens } = await path.tokenize(
        { ...request, prompt: fromPrompt(request.prompt) },
        exchange,
      );
      return { tokenIds: tokens, maxModelLen: maxModelTokens };
    }),
    detokenize: unary(async ({ model, tokenIds }) => ({ text: await path.detokenize({ model, tokens: tokenIds }) })),
    listModels: unary(async () => ({
      models: path.models.list().map(({ name, fingerprint, maxModelTokens, vocabularySize }) => ({
        name,
        systemFingerprint: fingerprint,
        maxModelLen: maxModelTokens,
        vocabularySize,
      })),
    })),
  };
  const definition = notingSizes(v1.InferenceServiceService);
  server.addService(
    { ...definition, generateStream: { ...definition.generateStream, responseSerialize: serializeStreamMessage } },
    handlers,
  );
}
