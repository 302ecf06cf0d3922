import type { FastifyReply } from "fastify";
import type { AdapterContext } from "../adapter.ts";
import { type Logger, toFailure } from "../failure.ts";
import { renameField } from "../field-names.ts";
import { collect, type OutputSink, type Usage } from "../path/output.ts";
import type { OnClientGone } from "../path/request-path.ts";
import { type Endpoint, envelope, usageBody } from "./endpoint.ts";
import { EventWriter } from "./event-writer.ts";
import { Fields } from "./fields.ts";
import { takeParameters } from "./parameters.ts";

interface Answer {
  readonly endpoint: Endpoint;
  readonly reply: FastifyReply;
  readonly withTokenIds: boolean;
  generate(sink: OutputSink): Promise<Usage>;
}

export function onClientGone({ raw }: FastifyReply): OnClientGone {
  return (callback) => (raw.destroyed ? callback() : raw.once("close", callback));
}

/** Answers a completion or a chat completion, streamed or not. A refusal is thrown. */
export async function answerGeneration(
  endpoint: Endpoint,
  context: AdapterContext,
  reply: FastifyReply,
): Promise<void> {
  const body = new Fields(reply.request.body);
  const { input, rename } = endpoint.take(body);
  const withTokenIds = body.takeFlag("return_token_ids");
  const request = { ...takeParameters(body), ...input, returnPromptTokenIds: withTokenIds };
  const isStreamed = body.takeFlag("stream");
  // No option of a stream changes the output, so the others need no refusal.
  const withUsage = new Fields(body.take("stream_options") ?? {}, "stream_options").takeFlag("include_usage");
  body.refuseTheRest();

  const generate = (sink: OutputSink) =>
    context.path.generate(request, sink, onClientGone(reply)).catch((error: unknown) => {
      throw renameField(error, rename);
    });
  const answer = { endpoint, reply, withTokenIds, generate };
  await (isStreamed ? answerStreamed(answer, withUsage, context.logger) : answerWhole(answer));
}

async function answerWhole({ endpoint, reply, withTokenIds, generate }: Answer): Promise<void> {
  const { header, choices, usage } = await collect(generate);
  const format = { codec: header.codec, isStreamed: false, withTokenIds };
  await reply.send({
    ...envelope(endpoint, header, false),
    choices: choices.map((choice) => endpoint.choice(choice, format)),
    usage: usageBody(usage),
  });
}

async function answerStreamed(answer: Answer, withUsage: boolean, logger: Logger): Promise<void> {
  const { endpoint, reply, withTokenIds, generate } = answer;
  let writer: EventWriter | undefined;
  try {
    const usage = await generate({
      start(header) {
        writer = new EventWriter(reply.hijack().raw, header, { endpoint, withTokenIds, withUsage });
      },
      write: (piece) => writer?.write(piece),
    });
    writer?.finish(usage);
  } catch (error) {
    if (writer === undefined) throw error;
    writer.fail(toFailure(error, logger));
  }
}
