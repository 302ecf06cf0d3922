import { BinaryWriter } from "@bufbuild/protobuf/wire";
import type { Metadata, ServerWritableStream } from "@grpc/grpc-js";
import type { TextCodec } from "@slipstream/model";
import * as v1 from "@slipstream/protocol/v1";
import type { ChoiceOutput, Header, OutputSink, Usage } from "../path/output.ts";
import { toChoice, toHeader } from "./messages.ts";

/** With this many tokens waiting behind an unsent message, generation is no longer read. */
const WAITING_TOKENS = 128;

export type StreamCall = ServerWritableStream<v1.GenerateStreamRequest, v1.GenerateStreamResponse>;

const sharedWriter = new BinaryWriter();

/** The generated serialiser makes a new buffer for each message, which costs more than the encoding. */
export function serializeStreamMessage(message: v1.GenerateStreamResponse): Buffer {
  try {
    return Buffer.from(v1.GenerateStreamResponse.encode(message, sharedWriter).finish());
  } catch (error) {
    // Or the half-written message would reach the next client.
    sharedWriter.finish();
    throw error;
  }
}

/** Keeps one message on its way at a time. Pieces that arrive meanwhile leave together, as the next one. */
export class StreamWriter implements OutputSink {
  readonly #call: StreamCall;
  /** Until the first message takes it along. */
  #metadata: Metadata | undefined;
  #codec: TextCodec | undefined;
  #header: v1.Header | undefined;
  #waiting: v1.Choice[] = [];
  #waitingTokens = 0;
  #isSending = false;
  #caughtUp: Promise<void> | undefined;
  #resolveCaughtUp: (() => void) | undefined;

  constructor(call: StreamCall, metadata: Metadata) {
    this.#call = call;
    this.#metadata = metadata;
    // After a cancellation, grpc-js never reports the write that was on its way.
    call.once("cancelled", () => this.#resolveCaughtUp?.());
  }

  start(header: Header): void {
    this.#codec = header.codec;
    this.#header = toHeader(header);
  }

  /** An empty message. HTTP/2's pings keep a connection open, but not a stream that passes through a proxy. */
  keepAlive(): void {
    if (!this.#isSending) this.#send(undefined);
  }

  write(piece: ChoiceOutput): Promise<void> | undefined {
    if (this.#codec === undefined) throw new Error("a piece was written before its stream started");
    this.#waiting.push(toChoice(piece, this.#codec));
    this.#waitingTokens += piece.scored?.length ?? piece.tokens.length;
    if (!this.#isSending) this.#send(undefined);
    if (this.#waitingTokens < WAITING_TOKENS) return undefined;
    this.#caughtUp ??= new Promise((resolve) => {
      this.#resolveCaughtUp = resolve;
    });
    return this.#caughtUp;
  }

  finish(usage: Usage): void {
    this.#send(usage);
    this.#call.end();
  }

  /** What was generated before the failure still reaches the client. */
  fail(status: object): void {
    if (this.#waiting.length > 0) this.#send(undefined);
    this.#call.emit("error", status);
  }

  #send(usage: Usage | undefined): void {
    if (this.#metadata !== undefined) this.#call.sendMetadata(this.#metadata);
    this.#metadata = undefined;
    const message = { header: this.#header, choices: this.#waiting, usage };
    this.#header = undefined;
    this.#waiting = [];
    this.#waitingTokens = 0;
    this.#isSending = true;
    this.#call.write(message, this.#onSent);
    this.#resolveCaughtUp?.();
    this.#caughtUp = this.#resolveCaughtUp = undefined;
  }

  readonly #onSent = (): void => {
    this.#isSending = false;
    if (this.#waiting.length > 0) this.#send(undefined);
  };
}
