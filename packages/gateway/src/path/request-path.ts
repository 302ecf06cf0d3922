import { randomInt, randomUUID } from "node:crypto";
import { SlipstreamError, type TokenService } from "@slipstream/protocol";
import {
  type DetokenizeRequest,
  type GenerationRequest,
  parseDetokenizeRequest,
  parseGenerationRequest,
  parseTokenizeRequest,
  type TokenizeRequest,
  type Unchecked,
} from "@slipstream/protocol/request";
import type { Exchange } from "../exchange/exchange.ts";
import type { ChoicePlan } from "./choice.ts";
import { Models, type OpenModel } from "./models.ts";
import type { Header, OutputSink, Usage } from "./output.ts";
import { planChoices } from "./plan.ts";
import { checkVocabulary, type EncodedPrompt, encodePrompt } from "./prompt.ts";
import { runChoices } from "./run.ts";
import { Throttle } from "./throttle.ts";

/** Drawn seeds stay below this, so that JSON carries them exactly. */
const DRAWN_SEEDS = 2 ** 48 - 1;

export interface Tokenized {
  readonly tokens: number[];
  readonly maxModelTokens: number;
}

/** A request that has been checked and tokenised, and is ready to run. */
export interface Prepared {
  readonly plans: readonly ChoicePlan[];
  readonly header: Header;
}

/**
 * The one way from a user's request to its output. Adapters only translate what goes in and what comes out. They hand
 * whatever is thrown to the exchange's `fail`, which stops the rest of the request's work.
 */
export class RequestPath {
  readonly models: Models;
  readonly #service: TokenService;
  readonly #throttle = new Throttle();

  constructor(service: TokenService) {
    this.#service = service;
    this.models = new Models(service);
  }

  generate(input: Unchecked<GenerationRequest>, sink: OutputSink, exchange: Exchange): Promise<Usage> {
    return exchange.run(async () => {
      const request = parseGenerationRequest(input);
      const model = await this.models.open(request.model);
      const operation = request.prompts[0]?.kind === "chat" ? "chat" : "text_completion";
      exchange.record.generation = { operation, model: model.served.name };
      // Rows of a batch are paced by capacity, and have a queue of their own.
      if (exchange.row !== undefined) return this.#generate(request, model, sink, exchange);
      const flow = JSON.stringify([exchange.tenant, model.served.name]);
      const timeoutMs = (exchange.deadlineMs ?? Infinity) - performance.now();
      this.#throttle.check(flow, timeoutMs, performance.now());
      return this.#generate(request, model, sink, exchange).catch((error: unknown) => {
        const isRefusal = error instanceof SlipstreamError && error.code === "overloaded";
        if (isRefusal) this.#throttle.refused(flow, timeoutMs, performance.now());
        throw error;
      });
    });
  }

  /** All that `generate` does before it asks for tokens. It refuses what `generate` would. */
  prepare(input: Unchecked<GenerationRequest>, exchange: Exchange): Promise<Prepared> {
    return exchange.run(async () => {
      const request = parseGenerationRequest(input);
      return this.#prepare(request, await this.models.open(request.model), exchange);
    });
  }

  tokenize(input: Unchecked<TokenizeRequest>, exchange: Exchange): Promise<Tokenized> {
    return exchange.run(async () => {
      const { model: name, prompt, addSpecialTokens } = parseTokenizeRequest(input);
      const model = await this.models.open(name);
      // Longer than the context is allowed, since clients tokenise in order to cut a prompt to size.
      const options = { addSpecialTokens, limitTokens: Infinity, field: "prompt" };
      const { tokens } = await encodePrompt(prompt, model, options);
      return { tokens: [...tokens], maxModelTokens: model.served.maxModelTokens };
    });
  }

  async detokenize(input: Unchecked<DetokenizeRequest>): Promise<string> {
    const { model, tokens } = parseDetokenizeRequest(input);
    const { served, codec } = await this.models.open(model);
    checkVocabulary(tokens, served, "tokens");
    return codec.decode(tokens, { skipSpecialTokens: false });
  }

  async #generate(request: GenerationRequest, model: OpenModel, sink: OutputSink, exchange: Exchange): Promise<Usage> {
    const { plans, header } = await this.#prepare(request, model, exchange);
    return runChoices(plans, { service: this.#service, request, header, sink, exchange });
  }

  async #prepare(request: GenerationRequest, model: OpenModel, exchange: Exchange): Promise<Prepared> {
    const { addSpecialTokens } = request;
    const prompts: EncodedPrompt[] = [];
    for (const [index, prompt] of request.prompts.entries()) {
      const options = { addSpecialTokens, limitTokens: model.served.maxModelTokens, field: `prompts[${index}]` };
      prompts.push(await encodePrompt(prompt, model, { ...options, knownTokens: exchange.row?.prompts?.[index] }));
      exchange.signal.throwIfAborted();
    }
    const id = randomUUID();
    const seed = request.seed ?? BigInt(randomInt(DRAWN_SEEDS));
    const plans = planChoices({ id, seed, request, model, prompts, exchange });
    const header = { id, seed, model: model.served.name, fingerprint: model.served.fingerprint, codec: model.codec };
    return { plans, header };
  }
}
