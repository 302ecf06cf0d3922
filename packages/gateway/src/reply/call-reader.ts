import { MARKERS } from "@slipstream/model";
import { JsonNesting } from "./text-scan.ts";

const ARGUMENTS_KEYS = ["arguments", "parameters"];
const CALL_KEYS = ["name", "type", "id", ...ARGUMENTS_KEYS];
const MAX_HEAD_LENGTH = 256;
const { id: ID, arguments: ARGUMENTS } = MARKERS.mistral;

/** Where a call goes as it is read. */
export interface CallSink {
  open(name: string): void;
  addArguments(text: string): void;
}

/** `rest` is what was not read. Of something that was no call, `text` is what was. */
export type CallEnd = { readonly isCall: boolean; readonly text: string; readonly rest: string };

/**
 * Reads one call: `{"name": "f", "arguments": {…}}` with its keys in any order, or `f[ARGS]{…}`. The arguments are
 * passed on exactly as the model writes them, and as soon as the name is known.
 */
export class CallReader {
  readonly #sink: CallSink;
  readonly #accepts: (name: string) => boolean;
  readonly #nesting = new JsonNesting();
  /** All that was read before the call was opened. */
  #text = "";
  #objectAt: number | undefined;
  #isOpen = false;
  /** While the arguments are read, the depth that ends them. */
  #argumentsEndDepth: number | undefined;
  /** Arguments that came before the name. */
  #earlyArguments = "";

  constructor(sink: CallSink, accepts: (name: string) => boolean) {
    this.#sink = sink;
    this.#accepts = accepts;
  }

  /** Returns undefined while it needs more. */
  read(text: string): CallEnd | undefined {
    for (let at = 0; at < text.length; at++) {
      const character = text.charAt(at);
      if (this.#objectAt === undefined) {
        if (!this.#readHead(character)) return this.end(text.slice(at));
        if (this.#objectAt === undefined) continue;
      }
      const isBare = this.#nesting.read(character);
      // No JSON has this outside a string: the model has left out a brace, and goes on to a closing marker.
      if (isBare && character === "<") return this.end(text.slice(at));
      const opensMember = isBare && character === "{" && this.#nesting.depth === 2 && !this.#isOpen;
      if (opensMember && !this.#openArguments()) return this.end(text.slice(at));
      this.#keep(character);
      if (this.#nesting.depth === 0) return this.#close(text.slice(at + 1));
    }
    return undefined;
  }

  /** The output ends here, or the call does. */
  end(rest = ""): CallEnd {
    return { isCall: this.#isOpen, text: this.#isOpen ? "" : this.#text, rest };
  }

  /** Takes what stands before the first brace, and returns whether it can still be a call. */
  #readHead(character: string): boolean {
    if (character !== "{") {
      if (this.#text.length >= MAX_HEAD_LENGTH) return false;
      this.#text += character;
      return true;
    }
    this.#objectAt = this.#text.length;
    const head = this.#text.trim();
    if (head === "" || head === "[") return true;
    const name = head.endsWith(ARGUMENTS) ? head.slice(0, -ARGUMENTS.length).split(ID)[0] : undefined;
    if (!name || !this.#open(name)) return false;
    this.#argumentsEndDepth = 0;
    return true;
  }

  /** An object begins inside the call's. Returns whether it is the arguments. If the name came first, the call opens. */
  #openArguments(): boolean {
    const members = parseCall(`${this.#text.slice(this.#objectAt)}0}`);
    if (!members || !ARGUMENTS_KEYS.some((key) => members[key] === 0)) return false;
    this.#argumentsEndDepth = 1;
    this.#open(members.name);
    return true;
  }

  #keep(character: string): void {
    if (!this.#isOpen) this.#text += character;
    if (this.#argumentsEndDepth === undefined) return;
    if (this.#isOpen) this.#sink.addArguments(character);
    else this.#earlyArguments += character;
    if (this.#nesting.depth === this.#argumentsEndDepth) this.#argumentsEndDepth = undefined;
  }

  #close(rest: string): CallEnd {
    const members = this.#isOpen ? undefined : parseCall(this.#text.slice(this.#objectAt));
    if (members && this.#open(members.name)) {
      const given = members.arguments ?? members.parameters ?? "";
      // Some models write the arguments as a string that holds JSON.
      this.#sink.addArguments(
        this.#earlyArguments || (typeof given === "string" ? given : JSON.stringify(given)) || "{}",
      );
    }
    return this.end(rest);
  }

  #open(name: unknown): boolean {
    this.#isOpen = typeof name === "string" && this.#accepts(name);
    if (this.#isOpen) this.#sink.open(name as string);
    return this.#isOpen;
  }
}

/** The members of an object that has no keys but a call's. */
function parseCall(text: string): Record<string, unknown> | undefined {
  try {
    const members = JSON.parse(text);
    return Object.keys(members).every((key) => CALL_KEYS.includes(key)) ? members : undefined;
  } catch {
    return undefined;
  }
}
