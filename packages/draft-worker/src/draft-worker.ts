import { hostname } from "node:os";
import type { BusOptions } from "@slipstream/cluster";
import { DraftLink } from "@slipstream/cluster/draft";
import { tokenizerId } from "@slipstream/engine";
import { type HostedDrafter, openSession } from "./session.ts";
import { type OpenSession, VerifierSessions } from "./verifier-sessions.ts";

export interface DraftWorkerOptions extends BusOptions {
  /** Stays the caller's to run, and to close after the draft worker. */
  readonly drafter: HostedDrafter;
  /** The name that the verifiers serve their model under. */
  readonly target: string;
}

export interface DraftWorkerLoad {
  readonly sequences: number;
  readonly maxSequences: number;
  /** These count from the start. */
  readonly draftedTokens: number;
  readonly refusedSequences: number;
}

/** A drafter in a cluster. It holds no more sequences than it has slots, so it has no queue. */
export class DraftWorker {
  readonly #drafter: HostedDrafter;
  readonly #link: DraftLink;
  readonly #totals = { draftedTokens: 0, refusedSequences: 0 };

  constructor({ drafter, target, natsUrl, logger }: DraftWorkerOptions, tokenizerId: string) {
    const { name, maxModelTokens } = drafter.model;
    this.#drafter = drafter;
    this.#link = new DraftLink({
      natsUrl,
      logger,
      offer: { target, tokenizerId, model: name, maxModelTokens, maxSequences: drafter.maxSlots, host: hostname() },
      draftedTokens: () => this.#totals.draftedTokens,
      stuck: () => drafter.stuck() !== undefined,
      meetVerifier: (replies) => new VerifierSessions(this.#openSession, replies),
    });
  }

  /** New at each start. */
  get id(): string {
    return this.#link.id;
  }

  /** Why verifiers cannot use it, if they cannot. */
  unready(): string | undefined {
    return this.#link.connected ? undefined : "not connected to NATS";
  }

  load(): DraftWorkerLoad {
    return { sequences: this.#link.sessions, maxSequences: this.#drafter.maxSlots, ...this.#totals };
  }

  open(): Promise<void> {
    return this.#link.open();
  }

  /** Leaves the cluster at once: its sequences lose nothing by moving. */
  close(): Promise<void> {
    return this.#link.close();
  }

  readonly #openSession: OpenSession = (request, send) => {
    const drafter = this.#drafter;
    const counted: typeof send = (change) => {
      this.#totals.draftedTokens++;
      send(change);
    };
    const hasRoom = this.#link.sessions < drafter.maxSlots;
    const session = hasRoom ? openSession(drafter, request, counted) : undefined;
    if (session === undefined) this.#totals.refusedSequences++;
    return session;
  };
}

/** Offers a drafter to the cluster. Resolves after one try at NATS, which may also come up later. */
export async function startDraftWorker(options: DraftWorkerOptions): Promise<DraftWorker> {
  const textFiles = await options.drafter.model.textFiles(new AbortController().signal);
  const draftWorker = new DraftWorker(options, tokenizerId(textFiles));
  await draftWorker.open();
  return draftWorker;
}
