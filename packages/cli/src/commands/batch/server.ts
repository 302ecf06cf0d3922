import { SlipstreamError } from "@slipstream/protocol";

const ANSWER_TIMEOUT_MS = 60_000;

/** The HTTP API of one server. A failure that may pass is `unavailable`. */
export class Server {
  readonly #base: string;
  readonly #headers: Record<string, string>;

  constructor(url: string, apiKey: string | undefined) {
    const parsed = /^https?:\/\//i.test(url) && URL.canParse(url) ? new URL(url) : undefined;
    if (parsed === undefined || parsed.password) {
      throw new SlipstreamError("invalid_argument", "--url must be an HTTP address, such as http://127.0.0.1:8000");
    }
    this.#base = `${parsed.origin}${parsed.pathname.replace(/(\/v1)?\/*$/, "")}/v1`;
    this.#headers = apiKey ? { authorization: `Bearer ${apiKey}` } : {};
  }

  async json<Reply>(method: string, path: string, body?: object): Promise<Reply> {
    const request =
      body instanceof FormData
        ? { body }
        : { body: body && JSON.stringify(body), signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) };
    const type = typeof request.body === "string" ? { "content-type": "application/json" } : undefined;
    const response = await this.#send(path, { method, ...request, headers: { ...this.#headers, ...type } });
    return response.json().catch(this.#unreachable) as Promise<Reply>;
  }

  async *content(fileId: string): AsyncGenerator<Buffer> {
    const { body } = await this.#send(`/files/${fileId}/content`, { headers: this.#headers });
    try {
      for await (const part of body ?? []) yield Buffer.from(part.buffer, part.byteOffset, part.byteLength);
    } catch (cause) {
      this.#unreachable(cause as Error);
    }
  }

  async #send(path: string, request: RequestInit): Promise<Response> {
    const response = await fetch(this.#base + path, request).catch(this.#unreachable);
    if (response.ok) return response;
    if (response.status === 401) throw new SlipstreamError("unauthenticated", "the server needs a valid --api-key");
    const reply = (await response.json().catch(() => undefined)) as { error?: { message?: string } } | undefined;
    const message = reply?.error?.message ?? `${this.#base} answered with status ${response.status}`;
    throw new SlipstreamError(
      response.status >= 500 || response.status === 429 ? "unavailable" : "invalid_argument",
      message,
    );
  }

  readonly #unreachable = (cause: Error): never => {
    const reason = (cause.cause as Error | undefined)?.message || cause.message;
    throw new SlipstreamError("unavailable", `no Slipstream server answers at ${this.#base}: ${reason}`, { cause });
  };
}
