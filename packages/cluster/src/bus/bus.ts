import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { headers, type Msg, type NatsConnection } from "@nats-io/transport-node";
import { SlipstreamError } from "@slipstream/protocol";
import { Envelope } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import type { Logger } from "../logger.ts";
import { undeliveredPrefix } from "../subjects.ts";
import { HEARTBEAT_MS } from "../timing.ts";
import { dial, type NatsServer, parseNatsUrl, RETRY_MS } from "./connection.ts";
import { Assembler, formatLabel, parseLabel, splitBytes } from "./parts.ts";

const WIRE_VERSION = 1;
const PART_HEADER = "Slipstream-Part";
/** Headers count towards the server's payload limit. */
const HEADER_ROOM_BYTES = 128;
const FLUSH_TIMEOUT_MS = 1000;

export type Body = Partial<Omit<Envelope, "version" | "sender">>;

export interface BusOptions {
  readonly natsUrl: string;
  readonly logger: Logger;
}

export interface BusListeners {
  readonly subjects: Readonly<Record<string, (envelope: Envelope) => void>>;
  /** Each time that the link comes up, with the subscriptions in place. */
  connected(): void;
  /** Every `HEARTBEAT_MS` until the bus closes, whether the link is up or not. */
  beat?(): void;
  /** The server had no subscriber for a message that was sent to this subject. */
  undelivered?(subject: string): void;
}

/** Envelopes of any size over NATS. Each arrives at most once, and those of one sender arrive in order. */
export class Bus {
  /** New at each start, so that nothing meant for an earlier process is taken for this one's. */
  readonly id = randomBytes(6).toString("hex");
  readonly #server: NatsServer;
  readonly #logger: Logger;
  readonly #closing = new AbortController();
  /** Only while the link is up. */
  #connection: NatsConnection | undefined;
  /** Set if anyone wants to know of undelivered messages. */
  #returnPrefix: string | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  #splitMessages = 0;
  #warnedOfForeignMessage = false;

  constructor({ natsUrl, logger }: BusOptions) {
    this.#server = parseNatsUrl(natsUrl);
    this.#logger = logger;
  }

  get connected(): boolean {
    return this.#connection !== undefined;
  }

  /** Throws only if the server refuses the credentials. One that is not there yet is tried again in the background. */
  async open(listeners: BusListeners): Promise<void> {
    const first = await dial(this.#server);
    if (first instanceof SlipstreamError && first.code === "unauthenticated") throw first;
    void this.#run(first, listeners);
    if (listeners.beat) this.#heartbeat = setInterval(listeners.beat, HEARTBEAT_MS);
  }

  /** Dropped while the link is down. */
  send(subject: string, body: Body): void {
    const connection = this.#connection;
    if (!connection?.info) return;
    const bytes = Envelope.encode({ version: WIRE_VERSION, sender: this.id, ...body } as Envelope).finish();
    if (bytes.length <= connection.info.max_payload) {
      connection.publish(subject, bytes, this.#returnPrefix ? { reply: this.#returnPrefix + subject } : undefined);
      return;
    }
    const pieces = splitBytes(bytes, connection.info.max_payload - HEADER_ROOM_BYTES);
    const message = this.#splitMessages++;
    for (const [index, piece] of pieces.entries()) {
      const label = headers();
      label.set(PART_HEADER, formatLabel({ sender: this.id, message, index, count: pieces.length }));
      connection.publish(subject, piece, { headers: label });
    }
  }

  /** Waits briefly for what was sent to reach the server. */
  async flush(): Promise<void> {
    // A failed flush means that the link is down, and peers cope with that as with any lost message.
    const flushed = this.#connection?.flush().catch(() => {});
    await Promise.race([flushed, sleep(FLUSH_TIMEOUT_MS, undefined, { ref: false })]);
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    const flushed = this.flush();
    this.#connection = undefined;
    await flushed;
    this.#closing.abort();
  }

  async #run(first: NatsConnection | SlipstreamError, listeners: BusListeners): Promise<void> {
    const { signal } = this.#closing;
    let dialled = first;
    let reported = "";
    while (dialled instanceof SlipstreamError) {
      if (dialled.message !== reported) this.#logger.warn({}, `${dialled.message}; still trying`);
      reported = dialled.message;
      await sleep(RETRY_MS);
      if (signal.aborted) return;
      dialled = await dial(this.#server);
    }
    const connection = dialled;
    if (reported) this.#logger.info({ nats: this.#server.address }, "connected to NATS");
    if (signal.aborted) return connection.close();
    signal.addEventListener("abort", () => void connection.close());
    for (const [subject, listener] of Object.entries(listeners.subjects))
      this.#subscribe(connection, subject, listener);
    if (listeners.undelivered) this.#subscribeToReturns(connection, listeners.undelivered);
    await this.#followStatus(connection, listeners);
  }

  /** A message with a reply subject and no subscriber gets "no responders" from the server. Nothing else replies. */
  #subscribeToReturns(connection: NatsConnection, listener: (subject: string) => void): void {
    const prefix = undeliveredPrefix(this.id);
    const callback = (error: Error | null, message: Msg) => {
      if (!error) queueMicrotask(() => listener(message.subject.slice(prefix.length)));
    };
    connection.subscribe(`${prefix}>`, { callback });
    this.#returnPrefix = prefix;
  }

  async #followStatus(connection: NatsConnection, listeners: BusListeners): Promise<void> {
    const fields = { nats: this.#server.address };
    const comeUp = () => {
      this.#connection = connection;
      listeners.connected();
    };
    comeUp();
    for await (const { type } of connection.status()) {
      if (connection.isClosed()) return;
      if (type === "reconnect") {
        this.#logger.info(fields, "reconnected to NATS");
        comeUp();
      }
      if (type === "disconnect" && this.#connection) {
        this.#connection = undefined;
        this.#logger.warn(fields, "lost the connection to NATS; reconnecting");
      }
    }
  }

  /** With a callback the client queues nothing, so a slow process pushes back on the server's bounded buffer. */
  #subscribe(connection: NatsConnection, subject: string, listener: (envelope: Envelope) => void): void {
    const assembler = new Assembler();
    const callback = (error: Error | null, message: Msg) => {
      if (error) return this.#logger.warn({ subject }, `NATS ended a subscription: ${error.message}`);
      const label = message.headers?.get(PART_HEADER);
      const bytes = label ? assembler.add(parseLabel(label), message.data) : message.data;
      const envelope = bytes && this.#decode(bytes);
      // Outside the client's read loop, which would swallow a listener's bug and then read no more.
      if (envelope) queueMicrotask(() => listener(envelope));
    };
    connection.subscribe(subject, { callback });
  }

  #decode(bytes: Uint8Array): Envelope | undefined {
    let envelope: Envelope | undefined;
    try {
      envelope = Envelope.decode(bytes);
      if (envelope.version === WIRE_VERSION) return envelope;
    } catch {
      // Reported below, like any other message that is not for this version.
    }
    if (!this.#warnedOfForeignMessage) {
      this.#logger.warn({ ours: WIRE_VERSION, theirs: envelope?.version }, "ignoring messages of another wire version");
    }
    this.#warnedOfForeignMessage = true;
    return undefined;
  }
}
