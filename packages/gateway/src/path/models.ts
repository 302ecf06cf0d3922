import { loadTextCodec, type TextCodec } from "@slipstream/model";
import { invalidField, type ServedModel, SlipstreamError, type TokenService } from "@slipstream/protocol";

const TEXT_FILES_TIMEOUT_MS = 30_000;

export interface OpenModel {
  readonly served: ServedModel;
  readonly codec: TextCodec;
}

/** The service's models by name, each with its tokenizer, which is loaded once however many models share it. */
export class Models {
  readonly #service: TokenService;
  readonly #codecsByHash = new Map<string, Promise<TextCodec>>();

  constructor(service: TokenService) {
    this.#service = service;
  }

  list(): ServedModel[] {
    return this.#service.models().filter((model) => model.ready);
  }

  /** An empty name stands for the only model. */
  find(name: string): ServedModel {
    const known = this.#service.models();
    const [only] = known;
    if (only === undefined) throw new SlipstreamError("unavailable", "no model is being served yet");
    const found = name === "" && known.length === 1 ? only : known.find((model) => model.name === name);
    if (found !== undefined) return found;
    const choices = known.map((model) => model.name).join(", ");
    if (name === "") throw invalidField("model", `is needed, and must be one of: ${choices}`);
    const message = `model ${JSON.stringify(name)} is not served here; use one of: ${choices}`;
    throw new SlipstreamError("not_found", message, { field: "model" });
  }

  async open(name: string): Promise<OpenModel> {
    const served = this.find(name);
    return { served, codec: await this.#codec(served) };
  }

  /** A tokenizer that cannot be fetched now is fetched by the first request for it; a broken one is an error. */
  async preload(): Promise<void> {
    for (const model of this.list()) {
      await this.#codec(model).catch((error: unknown) => {
        if (!(error instanceof SlipstreamError && error.code === "unavailable")) throw error;
      });
    }
  }

  #codec(model: ServedModel): Promise<TextCodec> {
    const loaded = this.#codecsByHash.get(model.textHash);
    if (loaded !== undefined) return loaded;
    const inUse = new Set(this.#service.models().map(({ textHash }) => textHash));
    for (const hash of this.#codecsByHash.keys()) if (!inUse.has(hash)) this.#codecsByHash.delete(hash);
    // Many requests wait for this load, so no one request's signal may end it.
    const loading = model.textFiles(AbortSignal.timeout(TEXT_FILES_TIMEOUT_MS)).then(loadTextCodec);
    this.#codecsByHash.set(model.textHash, loading);
    loading.catch(() => this.#codecsByHash.delete(model.textHash));
    return loading;
  }
}
