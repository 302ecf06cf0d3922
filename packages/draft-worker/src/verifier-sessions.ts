import type { DraftOrder, DraftReplies, Verifier } from "@slipstream/cluster/draft";
import type { TokenRequest } from "@slipstream/protocol";
import type { SendRun, Session } from "./session.ts";

/**
 * A session ends once more heartbeats than this pass with no order for it. That one rule covers a verifier that has
 * vanished, one that has backed off, and a lost close. Its blocks stay cached, so to open it again costs little.
 */
export const MAX_IDLE_BEATS = 12;

export type OpenSession = (request: TokenRequest, send: SendRun) => Session | undefined;

/** The sessions that a draft worker holds for one verifier. */
export class VerifierSessions implements Verifier {
  readonly #openSession: OpenSession;
  readonly #replies: DraftReplies;
  readonly #held = new Map<number, { readonly session: Session; idleBeats: number }>();

  constructor(openSession: OpenSession, replies: DraftReplies) {
    this.#openSession = openSession;
    this.#replies = replies;
  }

  get sessions(): number {
    return this.#held.size;
  }

  obey(order: DraftOrder): void {
    if (order.request) this.#open(order.session, order.request);
    const held = this.#held.get(order.session);
    if (held?.session.follow(order)) held.idleBeats = 0;
    else this.#end(order.session);
  }

  close(id: number): void {
    this.#held.get(id)?.session.close();
    this.#held.delete(id);
  }

  beat(): void {
    for (const [id, held] of this.#held) if (++held.idleBeats > MAX_IDLE_BEATS) this.#end(id);
  }

  #open(id: number, request: TokenRequest): void {
    this.close(id);
    const session = this.#openSession(request, (change) => this.#replies.run(id, change));
    if (session) this.#held.set(id, { session, idleBeats: 0 });
  }

  #end(id: number): void {
    this.close(id);
    this.#replies.ended(id);
  }
}
