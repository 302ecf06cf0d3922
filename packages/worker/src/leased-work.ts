import type { AttemptId, Lease, Replies } from "@slipstream/cluster";
import { SlipstreamError, type TokenRequest, type TokenService } from "@slipstream/protocol";

/** One for all: making an error takes longer than the rest of a cancel. */
const UNWANTED = new SlipstreamError("cancelled", "the gateway no longer wants this attempt");

interface Running {
  readonly attempt: number;
  readonly controller: AbortController;
}

/** The attempts that an engine runs for one gateway. */
export class LeasedWork implements Lease {
  readonly #service: TokenService;
  readonly #replies: Replies;
  /** By stream. */
  readonly #running = new Map<number, Running>();

  constructor(service: TokenService, replies: Replies) {
    this.#service = service;
    this.#replies = replies;
  }

  start(id: AttemptId, request: TokenRequest): void {
    if ((this.#running.get(id.stream)?.attempt ?? 0) >= id.attempt) return;
    this.#stop(id.stream);
    const controller = new AbortController();
    this.#running.set(id.stream, { attempt: id.attempt, controller });
    void this.#relay(id, request, controller.signal);
  }

  cancel(id: AttemptId): void {
    if (this.#holds(id)) this.#stop(id.stream);
  }

  renew(held: readonly AttemptId[]): void {
    const unwanted = new Set(this.#running.keys());
    for (const id of held) {
      if (this.#holds(id)) unwanted.delete(id.stream);
      else this.#replies.unknown(id);
    }
    for (const stream of unwanted) this.#stop(stream);
  }

  end(): void {
    for (const stream of this.#running.keys()) this.#stop(stream);
  }

  /** Never waits for the gateway. It bounds what is unread by cancelling, and resumes later. */
  async #relay(id: AttemptId, request: TokenRequest, signal: AbortSignal): Promise<void> {
    try {
      for await (const chunk of this.#service.generate(request, signal)) this.#replies.chunk(id, chunk);
    } catch (error) {
      if (signal.aborted) return;
      // Anything else is a broken invariant, which stops the worker.
      if (!(error instanceof SlipstreamError)) throw error;
      this.#replies.failed(id, error);
    }
    if (this.#holds(id)) this.#running.delete(id.stream);
  }

  #holds({ stream, attempt }: AttemptId): boolean {
    return this.#running.get(stream)?.attempt === attempt;
  }

  #stop(stream: number): void {
    this.#running.get(stream)?.controller.abort(UNWANTED);
    this.#running.delete(stream);
  }
}
