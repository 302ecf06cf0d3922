import {
  type ServedModel,
  SlipstreamError,
  type TokenChunk,
  type TokenRequest,
  type TokenService,
} from "@slipstream/protocol";
import { type Envelope, type ModelCard, WorkerState } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import { Bus, type BusOptions } from "../bus/bus.ts";
import type { Logger } from "../logger.ts";
import { ANNOUNCEMENTS, gatewaySubject, ROLL_CALL, workerSubject } from "../subjects.ts";
import { HEARTBEAT_MS } from "../timing.ts";
import { RemoteWorker } from "./remote-worker.ts";
import { Roster } from "./roster.ts";
import { Route } from "./route.ts";
import { streamTokens } from "./stream.ts";
import { TextDownloads } from "./text-downloads.ts";

const RESUME_TIMEOUT_MS = 10_000;

export interface ClusterOptions extends BusOptions {
  /** How long an interrupted stream waits for a worker before it fails. */
  readonly resumeTimeoutMs?: number;
}

/** The workers on one NATS server, as a token service. */
export class ClusterClient implements TokenService {
  readonly #bus: Bus;
  readonly #logger: Logger;
  readonly #resumeTimeoutMs: number;
  readonly #roster = new Roster();
  readonly #texts = new TextDownloads(this.#roster);
  #heartbeat: NodeJS.Timeout | undefined;
  #lastStream = 0;

  constructor(options: ClusterOptions) {
    this.#bus = new Bus(options);
    this.#logger = options.logger;
    this.#resumeTimeoutMs = options.resumeTimeoutMs ?? RESUME_TIMEOUT_MS;
  }

  get workerCount(): number {
    return this.#roster.workers().length;
  }

  async open(): Promise<void> {
    await this.#bus.open({
      subjects: {
        [ANNOUNCEMENTS]: (envelope) => this.#hearAnnouncement(envelope),
        [gatewaySubject(this.#bus.id)]: ({ sender, results, textReply }) => {
          if (results) this.#roster.worker(sender)?.receive(results.results);
          if (textReply) this.#texts.receive(textReply);
        },
      },
      connected: () => this.#bus.send(ROLL_CALL, {}),
    });
    this.#heartbeat = setInterval(() => this.#beat(), HEARTBEAT_MS);
  }

  models(): ServedModel[] {
    return this.#roster.listings().map(({ card, workers }) => ({
      ...card,
      ready: workers.length > 0,
      textFiles: (signal) => this.#texts.fetch(card.textHash, signal),
    }));
  }

  generate(request: TokenRequest, signal: AbortSignal): AsyncIterable<TokenChunk> {
    this.#lastStream = (this.#lastStream + 1) >>> 0;
    return streamTokens(this.#lastStream, request, new Route(request, this.#roster, this.#resumeTimeoutMs), signal);
  }

  /** Open streams fail, and their work stops. */
  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    const error = new SlipstreamError("cancelled", "the gateway is shutting down");
    for (const worker of this.#roster.workers()) {
      this.#roster.remove(worker);
      worker.abandonAll({ kind: "failed", error });
    }
    await this.#bus.close();
  }

  #hearAnnouncement({ sender, announcement }: Envelope): void {
    if (!announcement?.model || !this.#bus.connected) return;
    const known = this.#roster.worker(sender);
    if (announcement.state !== WorkerState.WORKER_STATE_GONE)
      (known ?? this.#admit(sender, announcement.model)).announced(announcement.sequences);
    else if (known) this.#drop(known, "left");
  }

  #admit(id: string, model: ModelCard): RemoteWorker {
    const subject = workerSubject(id);
    const worker = new RemoteWorker(id, model, (body) => this.#bus.send(subject, body));
    this.#roster.add(worker);
    const fields = { worker: id, model: model.name, fingerprint: model.fingerprint };
    if (this.#roster.listing(model.name)?.workers.includes(worker)) this.#logger.info(fields, "a worker joined");
    else this.#logger.warn(fields, "a worker gets no requests while older ones serve its name with another tokenizer");
    return worker;
  }

  #beat(): void {
    for (const worker of this.#roster.workers()) {
      if (!worker.beat()) this.#drop(worker, "fell silent");
    }
  }

  #drop(worker: RemoteWorker, how: "left" | "fell silent"): void {
    this.#roster.remove(worker);
    worker.abandonAll({ kind: "lost" });
    this.#logger[how === "left" ? "info" : "warn"]({ worker: worker.id, model: worker.model.name }, `a worker ${how}`);
  }
}

/** Resolves after one try at NATS. Workers and the server itself may come later. */
export async function connectCluster(options: ClusterOptions): Promise<ClusterClient> {
  const client = new ClusterClient(options);
  await client.open();
  return client;
}
