import fc from "fast-check";
import { expect, test } from "vitest";
import { ReplyTimer } from "./reply.ts";
import { Tally } from "./tally.ts";

/** Chunks are [arrival in ms, tokens], for a request that was due at 0. */
function replyOf(chunks, outputTokens = chunks.reduce((sum, [, tokens]) => sum + tokens, 0)) {
  const timer = new ReplyTimer(0);
  for (const [atMs, tokens] of chunks) timer.addChunk(tokens, atMs);
  return timer.finish({ maxTokens: outputTokens, ignoreEos: true }, { outputTokens }, chunks.at(-1)[0]);
}

function measure(replies, target) {
  const tally = new Tally(target);
  for (const reply of replies) tally.addReply(reply, 0);
  return tally.measure(2);
}

test("the tokens of a chunk share the wait for it, and the whole wait is the longest pause", () => {
  const measured = measure([
    replyOf([
      [100, 1],
      [140, 4],
      [160, 1],
    ]),
  ]);
  expect(measured).toMatchObject({ outputTokensPerSecond: 3, longestPauseMs: 40 });
  expect(measured.firstTokenMs.p50).toBeCloseTo(100, 0);
  expect(measured.gapMs.p50).toBeCloseTo(10, 1);
  expect(measured.gapMs.p90).toBeCloseTo(20, 1);
});

test("chunks of unknown length share the usage's count", () => {
  const reply = replyOf(
    [100, 140, 180].map((atMs) => [atMs, undefined]),
    12,
  );
  expect(measure([reply]).gapMs.p99).toBeCloseTo(10, 1);
});

test("goodput counts the requests that meet both limits", () => {
  const replies = [
    [100, 110],
    [600, 610],
    [100, 200],
    [500, 525],
  ].map((times) => replyOf(times.map((ms) => [ms, 1])));
  expect(measure(replies, { firstTokenMs: 500, gapMs: 25 }).goodRequestsPerSecond).toBe(1);
  expect(measure(replies, { gapMs: 25 }).goodRequestsPerSecond).toBe(1.5);
  expect(measure(replies).goodRequestsPerSecond).toBeUndefined();
});

test("percentiles are by nearest rank, to three digits", () => {
  const samples = fc.array(fc.integer({ min: 1, max: 100_000 }), { minLength: 1, maxLength: 300, size: "max" });
  const property = fc.property(samples, (times) => {
    const { firstTokenMs } = measure(times.map((ms) => replyOf([[ms, 1]])));
    const sorted = times.toSorted((a, b) => a - b);
    for (const percent of [50, 90, 99]) {
      const expected = sorted[Math.ceil((percent * times.length) / 100) - 1];
      expect(firstTokenMs[`p${percent}`] / expected).toBeCloseTo(1, 2);
    }
  });
  fc.assert(property, { seed: 1 });
});
