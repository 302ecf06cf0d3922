import { randomBytes } from "node:crypto";
import type { ToolCallPiece } from "../path/output.ts";
import { type CallEnd, CallReader, type CallSink } from "./call-reader.ts";
import { splitAt } from "./text-scan.ts";
import type { CallSyntax } from "./tool-formats.ts";

/** Which calls to look for in an answer. */
export interface Calling {
  readonly syntax: CallSyntax;
  readonly names: ReadonlySet<string>;
  readonly several: boolean;
  /** Whether content can come before the calls. Otherwise an answer that starts with content is all content. */
  readonly afterContent: boolean;
}

export interface AnswerParts {
  text: string;
  readonly toolCalls: ToolCallPiece[];
}

/** `lead` is the white space and marker before a call, which are content after all if no call follows. */
type State = "start" | "content" | "between" | "done" | { readonly reader: CallReader; readonly lead: string };

/** Parts an answer into content and calls. The outcome is that of reading a character at a time. */
export class ToolCallParser {
  calls = 0;
  readonly #calling: Calling;
  #state: State = "start";
  #held = "";
  #parts: AnswerParts = { text: "", toolCalls: [] };

  constructor(calling: Calling) {
    this.#calling = calling;
  }

  /** Whether the one call that was wanted is complete. Anything after it is dropped. */
  get isDone(): boolean {
    return this.#state === "done";
  }

  push(piece: string, isLast: boolean, parts: AnswerParts): void {
    this.#parts = parts;
    this.#held += piece;
    while (this.#advance(isLast));
    if (isLast && !this.isDone && (this.#state !== "between" || this.#held.trim())) parts.text += this.#held;
  }

  /** Returns whether the state changed. */
  #advance(isLast: boolean): boolean {
    const state = this.#state;
    if (state === "done") return false;
    if (state === "content") return this.#readContent();
    if (typeof state === "string") return this.#readGap(state);
    const end = state.reader.read(this.#held) ?? (isLast ? state.reader.end() : undefined);
    this.#held = end?.rest ?? "";
    if (end) this.#endCall(end, state.lead);
    return end !== undefined;
  }

  #readGap(state: "start" | "between"): boolean {
    const { marker, markerIsOptional, fillers } = this.#calling.syntax;
    const ahead = this.#held.trimStart();
    const spaceLength = this.#held.length - ahead.length;
    if (ahead.startsWith(marker)) return this.#startCall(spaceLength + marker.length, true);
    if (ahead.startsWith("{") && (markerIsOptional || state === "between")) return this.#startCall(spaceLength, false);
    const skipped = state === "between" ? fillers : [];
    const filler = skipped.find((candidate) => ahead.startsWith(candidate));
    if (filler === undefined && [marker, ...skipped].some((candidate) => candidate.startsWith(ahead))) return false;
    if (filler === undefined) this.#state = "content";
    else this.#held = ahead.slice(filler.length);
    return true;
  }

  #readContent(): boolean {
    const { syntax, afterContent } = this.#calling;
    const { before, found, rest } = afterContent
      ? splitAt(this.#held, syntax.marker)
      : { before: this.#held, found: false, rest: "" };
    this.#parts.text += before;
    this.#held = this.#held.slice(before.length);
    return found && this.#startCall(this.#held.length - rest.length, true);
  }

  /** A marker says that a call is meant. Without one, only the name of a tool tells a call from an answer in JSON. */
  #startCall(leadLength: number, isMarked: boolean): true {
    const accepts = (name: string) => isMarked || this.calls > 0 || this.#calling.names.has(name);
    this.#state = { reader: new CallReader(this.#sink, accepts), lead: this.#held.slice(0, leadLength) };
    this.#held = this.#held.slice(leadLength);
    return true;
  }

  #endCall({ isCall, text }: CallEnd, lead: string): void {
    if (!isCall) this.#parts.text += lead + text;
    this.#state = !isCall ? "content" : this.#calling.several ? "between" : "done";
  }

  readonly #sink: CallSink = {
    open: (name) => {
      const id = `call_${randomBytes(12).toString("hex")}`;
      this.#parts.toolCalls.push({ index: this.calls++, id, name, arguments: "" });
    },
    addArguments: (text) => {
      const piece = this.#parts.toolCalls.at(-1);
      if (piece) piece.arguments += text;
      else this.#parts.toolCalls.push({ index: this.calls - 1, arguments: text });
    },
  };
}
