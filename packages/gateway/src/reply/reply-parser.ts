import type { FinishReason } from "@slipstream/protocol";
import type { ChoiceFinish, ChoiceOutput } from "../path/output.ts";
import { ReasoningSplitter, type Thinking } from "./reasoning.ts";
import { type Calling, ToolCallParser } from "./tool-calls.ts";

/** What a reply may hold besides content. */
export interface ReplyShape {
  readonly thinking?: Thinking | undefined;
  readonly calling?: Calling | undefined;
}

/** Sorts a choice's text into reasoning, content and tool calls, however it is cut into pieces. */
export class ReplyParser {
  readonly #reasoning: ReasoningSplitter | undefined;
  readonly #tools: ToolCallParser | undefined;

  constructor({ thinking, calling }: ReplyShape) {
    this.#reasoning = thinking && new ReasoningSplitter(thinking);
    this.#tools = calling && new ToolCallParser(calling);
  }

  /** Whether the choice should end here, as at a stop string. */
  get isDone(): boolean {
    return this.#tools?.isDone ?? false;
  }

  /** Adds what is now certain to `piece`. */
  push(text: string, isLast: boolean, piece: Pick<ChoiceOutput, "text" | "reasoning" | "toolCalls">): void {
    const parts = this.#reasoning?.push(text, isLast);
    piece.reasoning += parts?.reasoning ?? "";
    if (this.#tools) this.#tools.push(parts?.answer ?? text, isLast, piece);
    else piece.text += parts?.answer ?? text;
  }

  finish(reason: FinishReason): ChoiceFinish {
    return reason === "stop" && this.#tools?.calls ? "tool_calls" : reason;
  }
}
