import type { handleUnaryCall, Server, ServerUnaryCall } from "@grpc/grpc-js";
import * as v1 from "@slipstream/protocol/v1";
import type { AdapterContext } from "../adapter.ts";
import { collect } from "../path/output.ts";
import type { OnClientGone } from "../path/request-path.ts";
import { fromGenerateRequest, fromPrompt, toChoice, toHeader } from "./messages.ts";
import { authorizationOf, toStatus } from "./status.ts";
import { type StreamCall, StreamWriter, serializeStreamMessage } from "./stream-writer.ts";

/** A deadline that passes is also reported as a cancellation. */
function onClientGone(call: Pick<ServerUnaryCall<unknown, unknown>, "once">): OnClientGone {
  return (callback) => call.once("cancelled", callback);
}

/** Serves `slipstream.v1.InferenceService`. */
export function addInference(server: Server, { path, authenticate, logger }: AdapterContext): void {
  function unary<Request, Response>(
    answer: (request: Request, gone: OnClientGone) => Promise<Response>,
  ): handleUnaryCall<Request, Response> {
    return async (call, respond) => {
      try {
        authenticate(authorizationOf(call));
        respond(null, await answer(call.request, onClientGone(call)));
      } catch (error) {
        respond(toStatus(error, logger));
      }
    };
  }

  async function generateStream(call: StreamCall): Promise<void> {
    const writer = new StreamWriter(call);
    try {
      authenticate(authorizationOf(call));
      writer.finish(await path.generate(fromGenerateRequest(call.request), writer, onClientGone(call)));
    } catch (error) {
      if (!call.cancelled) writer.fail(toStatus(error, logger));
    }
  }

  const handlers: v1.InferenceServiceServer = {
    generateStream,
    generate: unary(async (request, gone) => {
      const { header, choices, usage } = await collect((sink) =>
        path.generate(fromGenerateRequest(request), sink, gone),
      );
      return { header: toHeader(header), choices: choices.map((choice) => toChoice(choice, header.codec)), usage };
    }),
    tokenize: unary(async (request, gone) => {
      const { tokens, maxModelTokens } = await path.tokenize({ ...request, prompt: fromPrompt(request.prompt) }, gone);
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
  const definition = v1.InferenceServiceService;
  server.addService(
    { ...definition, generateStream: { ...definition.generateStream, responseSerialize: serializeStreamMessage } },
    handlers,
  );
}
