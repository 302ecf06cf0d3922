import { randomInt, randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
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
import { Models } from "./models.ts";
import type { OutputSink, Usage } from "./output.ts";
import { planChoices } from "./plan.ts";
import { checkVocabulary, type EncodedPrompt, encodePrompt } from "./prompt.ts";
import { runChoices } from "./run.ts";

/** Drawn seeds stay below this, so that JSON carries them exactly. */
const DRAWN_SEEDS = 2 ** 48 - 1;

/** How an adapter tells the path that its client has gone. It may also call back after a normal end. */
export type OnClientGone = (callback: () => void) => void;

export interface Tokenized {
  readonly tokens: number[];
  readonly maxModelTokens: number;
}

/** The one way from a user's request to its output. Adapters only translate what goes in and what comes out. */
export class RequestPath {
  readonly models: Models;
  readonly #service: TokenService;
  readonly #open = new Map<AbortController, Promise<unknown>>();
  #isDraining = false;

  constructor(service: TokenService) {
    this.#service = service;
    this.models = new Models(service);
  }

  get isDraining(): boolean {
    return this.#isDraining;
  }

  generate(input: Unchecked<GenerationRequest>, sink: OutputSink, onClientGone: OnClientGone): Promise<Usage> {
    return this.#track(onClientGone, async (signal) => {
      const request = parseGenerationRequest(input);
      const model = await this.models.open(request.model);
      const { addSpecialTokens } = request;
      const prompts: EncodedPrompt[] = [];
      for (const [index, prompt] of request.prompts.entries()) {
        const options = { addSpecialTokens, limitTokens: model.served.maxModelTokens, field: `prompts[${index}]` };
        prompts.push(await encodePrompt(prompt, model, options));
        signal.throwIfAborted();
      }
      const id = randomUUID();
      const seed = request.seed ?? BigInt(randomInt(DRAWN_SEEDS));
      const plans = planChoices({ id, seed, request, model, prompts });
      const header = { id, seed, model: model.served.name, fingerprint: model.served.fingerprint, codec: model.codec };
      return runChoices(plans, { service: this.#service, request, header, sink, signal });
    });
  }

  tokenize(input: Unchecked<TokenizeRequest>, onClientGone: OnClientGone): Promise<Tokenized> {
    return this.#track(onClientGone, async () => {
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

  /** Refuses new requests from now on, and resolves when the open ones have ended. */
  async drain(): Promise<void> {
    this.#isDraining = true;
    await Promise.allSettled(this.#open.values());
  }

  abortAll(): void {
    for (const controller of this.#open.keys()) controller.abort(shuttingDown());
  }

  /** Gives `work` a signal that aborts when the client leaves, the gateway closes, or any part of the work fails. */
  async #track<Result>(onClientGone: OnClientGone, work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    if (this.#isDraining) throw shuttingDown();
    const controller = new AbortController();
    const { signal } = controller;
    // Each choice listens, and a request has a bounded number of them.
    setMaxListeners(0, signal);
    const result = new Promise<Result>((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      work(signal).then(resolve, reject);
    });
    this.#open.set(controller, result);
    onClientGone(() => {
      if (this.#open.has(controller)) controller.abort(new SlipstreamError("cancelled", "the client went away"));
    });
    try {
      return await result;
    } catch (error) {
      controller.abort(error);
      throw error;
    } finally {
      this.#open.delete(controller);
    }
  }
}

function shuttingDown(): SlipstreamError {
  return new SlipstreamError("unavailable", "the server is shutting down");
}
