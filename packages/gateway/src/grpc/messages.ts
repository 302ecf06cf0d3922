/** Translates between the `slipstream.v1` messages and the request path's types. */
import type { TextCodec } from "@slipstream/model";
import type { GenerationRequest, Unchecked } from "@slipstream/protocol/request";
import * as v1 from "@slipstream/protocol/v1";
import type { ChoiceOutput, Header, ScoredToken } from "../path/output.ts";

const FINISH_REASONS = {
  stop: v1.FinishReason.FINISH_REASON_STOP,
  length: v1.FinishReason.FINISH_REASON_LENGTH,
} as const;

/** Encoding only reads a message, so one empty list serves them all. */
const NONE: never[] = [];

export function fromGenerateRequest(request: v1.GenerateRequest): Unchecked<GenerationRequest> {
  const parameters = request.parameters ?? v1.Parameters.create();
  return {
    ...parameters,
    model: request.model,
    prompts: request.prompts.map(fromPrompt),
    logitBias: Object.entries(parameters.logitBias).map(([token, bias]) => ({ token: Number(token), bias })),
  };
}

export function fromPrompt(prompt: v1.Prompt | undefined): object {
  if (prompt?.chat !== undefined) return { kind: "chat", ...prompt.chat };
  if (prompt?.tokens !== undefined) return { kind: "tokens", tokens: prompt.tokens.ids };
  return prompt?.text === undefined ? {} : { kind: "text", text: prompt.text };
}

export function toHeader({ id, model, fingerprint, seed }: Header): v1.Header {
  return { id, model, systemFingerprint: fingerprint, seed };
}

export function toChoice(output: ChoiceOutput, codec: TextCodec): v1.Choice {
  return {
    index: output.index,
    text: output.text,
    tokenIds: output.tokens,
    logprobs: output.scored?.map((scored) => toLogprobs(scored, codec)) ?? NONE,
    finishReason:
      output.finish === undefined ? v1.FinishReason.FINISH_REASON_UNSPECIFIED : FINISH_REASONS[output.finish],
    promptTokenIds: output.promptTokens ?? NONE,
  };
}

function toLogprobs({ token, scores }: ScoredToken, codec: TextCodec): v1.TokenLogprobs {
  const spell = (id: number, logprob: number | undefined) => ({
    id,
    text: codec.tokenText(id),
    utf8: codec.tokenBytes(id),
    logprob,
  });
  return { token: spell(token, scores?.logprob), top: scores?.top.map((top) => spell(top.token, top.logprob)) ?? NONE };
}
