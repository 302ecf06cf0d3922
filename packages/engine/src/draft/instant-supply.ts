import type { Sequence } from "../scheduler/sequence.ts";
import { MAX_AHEAD_TOKENS } from "./drafter.ts";
import { Feed, type Source } from "./feed.ts";
import { type Round, Supply } from "./supply.ts";

/** For a drafter that answers at once and for next to nothing, as lookup does. */
export class InstantSupply extends Supply {
  gather({ sequences, prices }: Round): boolean {
    // One more than fits, for the token that may be in flight.
    const aheadTokens = Math.min(prices.roomRows + 1, MAX_AHEAD_TOKENS);
    for (const sequence of sequences) {
      const feed = this.feedOf(sequence);
      if (feed.followedLength < sequence.length) feed.follow(aheadTokens);
    }
    return false;
  }

  protected newFeed(source: Source, sequence: Sequence): Feed {
    return new Feed(source, sequence);
  }
}
