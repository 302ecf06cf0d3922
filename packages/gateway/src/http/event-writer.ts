import type { ServerResponse } from "node:http";
import type { SlipstreamError } from "@slipstream/protocol";
import type { ChoiceOutput, Header, Usage } from "../path/output.ts";
import { type ChoiceFormat, type Endpoint, envelope, usageBody } from "./endpoint.ts";
import { errorBody } from "./errors.ts";

export interface EventOptions {
  readonly endpoint: Endpoint;
  readonly withTokenIds: boolean;
  readonly withUsage: boolean;
}

/** Writes a generation as server-sent events. What surrounds an event's choice is serialised once. */
export class EventWriter {
  readonly #response: ServerResponse;
  readonly #options: EventOptions;
  readonly #format: ChoiceFormat;
  readonly #opening: string;
  readonly #closing: string;
  #caughtUp: Promise<void> | undefined;

  constructor(response: ServerResponse, header: Header, options: EventOptions) {
    this.#response = response;
    this.#options = options;
    this.#format = { codec: header.codec, isStreamed: true, withTokenIds: options.withTokenIds };
    this.#opening = `data: ${JSON.stringify(envelope(options.endpoint, header, true)).slice(0, -1)},"choices":[`;
    this.#closing = options.withUsage ? '],"usage":null}\n\n' : "]}\n\n";
    response.writeHead(200, {
      "content-type": "text/event-stream; charset=utf-8",
      "cache-control": "no-cache",
      // Or nginx would hold the events back.
      "x-accel-buffering": "no",
    });
  }

  /** Returns a promise when the socket's buffer is full. */
  write(piece: ChoiceOutput): Promise<void> | undefined {
    const { endpoint, withTokenIds } = this.#options;
    const hasNews = piece.text !== "" || piece.isFirst || piece.finish !== undefined || piece.scored !== undefined;
    if (!hasNews && !withTokenIds) return undefined;
    const announcement = piece.isFirst && endpoint.announce ? this.#event(endpoint.announce(piece.index)) : "";
    if (this.#response.write(announcement + this.#event(endpoint.choice(piece, this.#format)))) return undefined;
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
