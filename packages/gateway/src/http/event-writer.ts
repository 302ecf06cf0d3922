import type { ServerResponse } from "node:http";
import type { SlipstreamError } from "@slipstream/protocol";
import type { FastifyReply } from "fastify";
import type { ChoiceOutput, Header, OutputSink, Usage } from "../path/output.ts";
import { type ChoiceFormat, type Endpoint, envelope, usageBody } from "./endpoint.ts";
import { errorBody } from "./errors.ts";

export interface EventOptions {
  readonly endpoint: Endpoint;
  readonly withTokenIds: boolean;
  readonly withUsage: boolean;
}

/** Writes a generation as server-sent events. What surrounds an event's choice is serialised once. */
export class EventWriter implements OutputSink {
  readonly #reply: FastifyReply;
  readonly #response: ServerResponse;
  readonly #options: EventOptions;
  readonly #closing: string;
  #started: { readonly format: ChoiceFormat; readonly envelope: object } | undefined;
  #opening = "";
  #caughtUp: Promise<void> | undefined;

  constructor(reply: FastifyReply, options: EventOptions) {
    this.#reply = reply;
    this.#response = reply.raw;
    this.#options = options;
    this.#closing = options.withUsage ? '],"usage":null}\n\n' : "]}\n\n";
  }

  start(header: Header): void {
    const { endpoint, withTokenIds } = this.#options;
    const format = { codec: header.codec, isStreamed: true, withTokenIds };
    this.#started ??= { format, envelope: envelope(endpoint, header, true) };
    const fields = { ...this.#started.envelope, system_fingerprint: header.fingerprint };
    this.#opening = `data: ${JSON.stringify(fields).slice(0, -1)},"choices":[`;
    this.#sendHead();
  }

  /** A comment, which clients skip. */
  keepAlive(): void {
    this.#sendHead();
    if (this.#caughtUp === undefined) this.#response.write(": keep-alive\n\n");
  }

  /** Returns a promise when the socket's buffer is full. */
  write(piece: ChoiceOutput): Promise<void> | undefined {
    if (this.#started === undefined) throw new Error("a piece was written before its stream started");
    const { endpoint, withTokenIds } = this.#options;
    const hasText = piece.text !== "" || piece.reasoning !== "" || piece.toolCalls.length > 0;
    const hasNews = hasText || piece.isFirst || piece.finish !== undefined || piece.scored !== undefined;
    if (!hasNews && !withTokenIds) return undefined;
    const announcement = piece.isFirst && endpoint.announce ? this.#event(endpoint.announce(piece.index)) : "";
    if (this.#response.write(announcement + this.#event(endpoint.choice(piece, this.#started.format))))
      return undefined;
    this.#caughtUp ??= this.#untilDrained();
    return this.#caughtUp;
  }

  finish(usage: Usage): void {
    const usageEvent = `${this.#opening}],"usage":${JSON.stringify(usageBody(usage))}}\n\n`;
    this.#response.end(`${this.#options.withUsage ? usageEvent : ""}data: [DONE]\n\n`);
  }

  fail(failure: SlipstreamError): void {
    this.#response.end(`data: ${JSON.stringify(errorBody(failure))}\n\n`);
  }

  /** From here on, a failure can only be an event. */
  #sendHead(): void {
    if (this.#reply.sent) return;
    this.#reply.hijack();
    this.#response.writeHead(200, {
      "content-type": "text/event-stream; charset=utf-8",
      "cache-control": "no-cache",
      // Or nginx would hold the events back.
      "x-accel-buffering": "no",
    });
  }

  #event(choice: object): string {
    return this.#opening + JSON.stringify(choice) + this.#closing;
  }

  #untilDrained(): Promise<void> {
    return new Promise((resolve) => {
      const done = () => {
        this.#response.off("drain", done).off("close", done);
        this.#caughtUp = undefined;
        resolve();
      };
      this.#response.on("drain", done).on("close", done);
    });
  }
}
