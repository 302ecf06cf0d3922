import type { Writable } from "node:stream";
import type { Exchange } from "../exchange/exchange.ts";

/** A gRPC client takes messages of up to 4 MiB by default. */
const PIECE_BYTES = 2 ** 20;

/** Writes a file's content as fast as the client reads it. `wrap` makes of each piece what the stream takes. */
export function download(
  content: AsyncIterable<Buffer>,
  stream: Writable,
  exchange: Exchange,
  wrap: (piece: Buffer) => unknown,
): Promise<void> {
  return exchange.run(async () => {
    for await (const part of content) {
      for (let at = 0; at < part.length; at += PIECE_BYTES) {
        exchange.signal.throwIfAborted();
        const piece = wrap(part.subarray(at, at + PIECE_BYTES));
        await exchange.awaitReader(new Promise((resolve) => stream.write(piece, () => resolve())));
      }
    }
  });
}
