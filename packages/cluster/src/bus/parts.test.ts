import fc from "fast-check";
import { expect, test } from "vitest";
import { Assembler, formatLabel, parseLabel, splitBytes } from "./parts.ts";

test("a message arrives whole if all of its pieces do, and not at all otherwise", () => {
  const message = fc.record({
    bytes: fc.uint8Array({ minLength: 1, maxLength: 20 }),
    lost: fc.array(fc.nat(9), { maxLength: 3 }),
  });
  const property = fc.property(fc.array(message), fc.integer({ min: 2, max: 8 }), (messages, pieceBytes) => {
    const assembler = new Assembler();
    for (const [number, { bytes, lost }] of messages.entries()) {
      const pieces = splitBytes(bytes, pieceBytes);
      const arrived = [...pieces.entries()].filter(([index]) => !lost.includes(index));
      // Two senders' pieces, interleaved.
      const joined = arrived.flatMap(([index, piece]) =>
        ["a", "b"].flatMap((sender) => {
          const label = parseLabel(formatLabel({ sender, message: number, index, count: pieces.length }));
          return assembler.add(label, piece) ?? [];
        }),
      );
      expect(joined).toEqual(arrived.length === pieces.length ? [Buffer.from(bytes), Buffer.from(bytes)] : []);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
