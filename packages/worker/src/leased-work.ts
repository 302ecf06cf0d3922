import type { AttemptId, Lease, Replies, Terms } from "@slipstream/cluster";
import type { TokenRequest } from "@slipstream/protocol";
import type { Job, Workload } from "./workload.ts";

/** One gateway's part of a workload: the attempts that it has started, and still wants. */
export class LeasedWork implements Lease {
  readonly #workload: Workload;
  readonly #replies: Replies;
  /** By stream. */
  readonly #jobs = new Map<number, Job>();

  constructor(workload: Workload, replies: Replies) {
    this.#workload = workload;
    this.#replies = replies;
  }

  start(id: AttemptId, request: TokenRequest, terms: Terms): void {
    if ((this.#jobs.get(id.stream)?.id.attempt ?? 0) >= id.attempt) return;
    this.#stop(id.stream);
    const job = { id, replies: this.#replies, ended: () => void this.#jobs.delete(id.stream) };
    this.#jobs.set(id.stream, job);
    this.#workload.start(job, request, terms);
  }

  cancel(id: AttemptId): void {
    if (this.#holds(id)) this.#stop(id.stream);
  }

  renew(held: readonly AttemptId[]): void {
    const unwanted = new Set(this.#jobs.keys());
    for (const id of held) {
      if (this.#holds(id)) unwanted.delete(id.stream);
      else this.#replies.unknown(id);
    }
    for (const stream of unwanted) this.#stop(stream);
  }

  end(): void {
    for (const stream of this.#jobs.keys()) this.#stop(stream);
  }

  #holds({ stream, attempt }: AttemptId): boolean {
    return this.#jobs.get(stream)?.id.attempt === attempt;
  }

  #stop(stream: number): void {
    const job = this.#jobs.get(stream);
    if (job) this.#workload.stop(job);
  }
}
