import type { FastifyReply } from "fastify";
import type { AdapterContext } from "../adapter.ts";
import { renameField } from "../field-names.ts";
import { collect, type OutputSink, type Usage } from "../path/output.ts";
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
    context.path.generate(request, sink, reply.request.exchange).catch((error: unknown) => {
      throw renameField(error, rename);
    });
  const answer = { endpoint, reply, withTokenIds, generate };
  await (isStreamed ? answerStreamed(answer, withUsage) : answerWhole(answer));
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

async function answerStreamed({ endpoint, reply, withTokenIds, generate }: Answer, withUsage: boolean): Promise<void> {
  const { exchange } = reply.request;
  const writer = new EventWriter(reply, { endpoint, withTokenIds, withUsage });
  try {
    writer.finish(await generate(writer));
    exchange.end();
  } catch (error) {
    if (!reply.sent) throw error;
    writer.fail(exchange.fail(error));
  }
}
