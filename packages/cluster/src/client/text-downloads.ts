import { EventEmitter, once } from "node:events";
import { SlipstreamError, type TextFiles } from "@slipstream/protocol";
import type { TextReply } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
import type { Roster } from "./roster.ts";

const TRIES = 3;
const TRY_TIMEOUT_MS = 5000;

/** Fetches a model's text files, by their hash, from the workers that hold them. */
export class TextDownloads {
  readonly #roster: Roster;
  readonly #replies = new EventEmitter().setMaxListeners(0);

  constructor(roster: Roster) {
    this.#roster = roster;
  }

  async fetch(textHash: string, signal: AbortSignal): Promise<TextFiles> {
    for (let tries = 0; tries < TRIES; tries++) {
      const holders = this.#roster.workers().filter(({ model }) => model.textHash === textHash);
      const holder = holders[tries % holders.length];
      if (!holder || signal.aborted) break;
      holder.requestText();
      const files = await this.#nextReply(textHash, signal);
      if (files) return files;
    }
    throw new SlipstreamError("unavailable", "no worker sent the model's tokenizer");
  }

  receive({ textHash, files }: TextReply): void {
    this.#replies.emit(textHash, files);
  }

  async #nextReply(textHash: string, signal: AbortSignal): Promise<TextFiles | undefined> {
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), TRY_TIMEOUT_MS).unref();
    const reply = once(this.#replies, textHash, { signal: AbortSignal.any([signal, late.signal]) });
    const [files] = await reply.catch(() => []);
    clearTimeout(timer);
    return files;
  }
}
