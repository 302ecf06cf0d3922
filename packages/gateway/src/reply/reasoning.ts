import type { ThinkingMarkers } from "@slipstream/model";
import { splitAt } from "./text-scan.ts";

export interface Thinking extends ThinkingMarkers {
  /** Whether the prompt ends with `open`. Otherwise the model may write it, or answer at once. */
  readonly isOpen: boolean;
}

/** Parts a reply into the reasoning at its start and the answer. White space beside the markers belongs to neither. */
export class ReasoningSplitter {
  readonly #markers: ThinkingMarkers;
  #state: "undecided" | "reasoning" | "answer";
  #dropsSpace: boolean;
  #held = "";

  constructor(thinking: Thinking) {
    this.#markers = thinking;
    this.#state = thinking.isOpen ? "reasoning" : "undecided";
    this.#dropsSpace = thinking.isOpen;
  }

  push(piece: string, isLast: boolean): { reasoning: string; answer: string } {
    const { open, close } = this.#markers;
    this.#held += piece;
    if (this.#state === "undecided") {
      const start = this.#held.trimStart();
      if (start.startsWith(open)) this.#enter("reasoning", start.slice(open.length));
      else if (isLast || !open.startsWith(start)) this.#state = "answer";
    }
    let reasoning = "";
    if (this.#state === "reasoning") {
      const { before, found, rest } = splitAt(this.#take(), close);
      reasoning = isLast && !found ? (before + rest).trimEnd() : before;
      if (found) this.#enter("answer", rest);
      else this.#held = rest;
    }
    return { reasoning, answer: this.#state === "answer" ? this.#take() : "" };
  }

  #enter(state: "reasoning" | "answer", rest: string): void {
    this.#state = state;
    this.#held = rest;
    this.#dropsSpace = true;
  }

  #take(): string {
    const text = this.#dropsSpace ? this.#held.trimStart() : this.#held;
    this.#held = "";
    this.#dropsSpace &&= text === "";
    return text;
  }
}
