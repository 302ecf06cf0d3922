import type { ServedModel, SlipstreamError, TextFiles, TokenChunk, TokenRequest } from "@slipstream/protocol";
import {
  Announcement,
  type AttemptId,
  type Envelope,
  type Result,
  WorkerState,
} from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import { Bus, type BusOptions } from "./bus/bus.ts";
import { Outbox } from "./bus/outbox.ts";
import { ANNOUNCEMENTS, gatewaySubject, ROLL_CALL, workerSubject } from "./subjects.ts";
import { HEARTBEAT_MS, LEASE_MS } from "./timing.ts";
import { failedResult, fromStart, toResult, unknownResult } from "./wire.ts";

/** The way back to one gateway. */
export interface Replies {
  chunk(id: AttemptId, chunk: TokenChunk): void;
  failed(id: AttemptId, error: SlipstreamError): void;
  /** The gateway renewed an attempt that is not here. */
  unknown(id: AttemptId): void;
}

/** A worker's work for one gateway. Orders come in the order that they were given, though any may be lost. */
export interface Lease {
  start(id: AttemptId, request: TokenRequest): void;
  cancel(id: AttemptId): void;
  /** `held` is all that the gateway still wants. */
  renew(held: readonly AttemptId[]): void;
  /** The gateway has been silent for too long, or the worker is leaving. */
  end(): void;
}

export interface WorkerLinkOptions extends BusOptions {
  readonly model: ServedModel;
  readonly textFiles: TextFiles;
  /** How many are running or waiting. */
  sequences(): number;
  openLease(replies: Replies): Lease;
}

interface Gateway {
  readonly lease: Lease;
  readonly results: Outbox<Result>;
  readonly expiry: NodeJS.Timeout;
}

/** A worker's end of the cluster: it announces the model, hands out its text files, and keeps a lease a gateway. */
export class WorkerLink {
  readonly #options: WorkerLinkOptions;
  readonly #bus: Bus;
  readonly #gateways = new Map<string, Gateway>();
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(options: WorkerLinkOptions) {
    this.#options = options;
    this.#bus = new Bus(options);
  }

  get id(): string {
    return this.#bus.id;
  }

  get connected(): boolean {
    return this.#bus.connected;
  }

  async open(): Promise<void> {
    const announce = () => this.#announce(false);
    await this.#bus.open({
      subjects: { [workerSubject(this.id)]: (envelope) => this.#receive(envelope), [ROLL_CALL]: announce },
      connected: announce,
    });
    this.#heartbeat = setInterval(announce, HEARTBEAT_MS);
  }

  /** Stops all work, and tells the gateways to resume it elsewhere. */
  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    for (const id of this.#gateways.keys()) this.#endLease(id);
    this.#announce(true);
    await this.#bus.close();
  }

  #announce(leaving: boolean): void {
    const { model, sequences } = this.#options;
    const state = leaving ? WorkerState.WORKER_STATE_GONE : WorkerState.WORKER_STATE_UNSPECIFIED;
    this.#bus.send(ANNOUNCEMENTS, { announcement: Announcement.create({ model, sequences: sequences(), state }) });
  }

  #receive({ sender, orders, textRequest }: Envelope): void {
    if (!this.connected) return;
    if (textRequest) {
      const { model, textFiles } = this.#options;
      this.#bus.send(gatewaySubject(sender), { textReply: { textHash: model.textHash, files: textFiles } });
    }
    if (!orders) return;
    const { lease, expiry } = this.#gateways.get(sender) ?? this.#openLease(sender);
    expiry.refresh();
    for (const { start, cancel, renewal } of orders.orders) {
      if (start?.id) lease.start(start.id, fromStart(start));
      if (cancel) lease.cancel(cancel);
      if (renewal) lease.renew(renewal.held);
    }
  }

  #openLease(gatewayId: string): Gateway {
    const subject = gatewaySubject(gatewayId);
    const results = new Outbox<Result>((results) => this.#bus.send(subject, { results: { results } }));
    const lease = this.#options.openLease({
      chunk: (id, chunk) => results.push(toResult(id, chunk)),
      failed: (id, error) => results.push(failedResult(id, error)),
      unknown: (id) => results.push(unknownResult(id)),
    });
    const gateway = { lease, results, expiry: setTimeout(() => this.#endLease(gatewayId), LEASE_MS) };
    this.#gateways.set(gatewayId, gateway);
    return gateway;
  }

  #endLease(gatewayId: string): void {
    const gateway = this.#gateways.get(gatewayId);
    this.#gateways.delete(gatewayId);
    clearTimeout(gateway?.expiry);
    gateway?.lease.end();
    gateway?.results.flush();
  }
}
