import fc from "fast-check";
import { expect, test } from "vitest";
import { RunReader, RunWriter } from "./runs.ts";

const runOf = (start, tokens) => ({ start, tokens, confidences: tokens.map((token) => token / 4) });

/** A drafter's life: each step confirms some tokens, may take back some guesses, and adds one. */
const steps = fc.array(fc.record({ confirmed: fc.nat(3), kept: fc.nat(8), token: fc.nat(2), lost: fc.boolean() }), {
  maxLength: 60,
});

function* runsOf(history) {
  let run = runOf(0, []);
  for (const { confirmed, kept, token, lost } of history) {
    run = runOf(run.start + confirmed, [...run.tokens.slice(confirmed, confirmed + kept), token]);
    yield { run, lost };
  }
}

test("the reader has each run as the writer had it", () => {
  const property = fc.property(steps, (history) => {
    const [writer, reader] = [new RunWriter(), new RunReader(32)];
    for (const { run } of runsOf(history)) expect(reader.read(writer.write(run))).toEqual(run);
  });
  fc.assert(property, { seed: 1 });
});

test("whatever is lost, the reader's run ends as the writer's does, and starts no earlier", () => {
  const property = fc.property(steps, (history) => {
    const [writer, reader] = [new RunWriter(), new RunReader(32)];
    for (const { run, lost } of runsOf(history)) {
      const change = writer.write(run);
      if (lost) continue;
      const { start, tokens } = reader.read(change);
      expect([start + tokens.length, tokens.at(-1)]).toEqual([run.start + run.tokens.length, run.tokens.at(-1)]);
      expect(start).toBeGreaterThanOrEqual(run.start);
    }
  });
  fc.assert(property, { seed: 2 });
});

test("a run that grows sends its new token alone", () => {
  const writer = new RunWriter();
  writer.write(runOf(10, [1, 2, 3]));
  expect(writer.write(runOf(12, [3, 0]))).toEqual({ start: 12, position: 13, tokens: [0], confidences: [0] });
});

test("no changes make the reader hold more than its limit", () => {
  const numbers = fc.array(fc.nat(), { maxLength: 50, size: "max" });
  const change = fc.record({ start: fc.nat(20), position: fc.nat(20), tokens: numbers, confidences: numbers });
  const property = fc.property(fc.array(change), (changes) => {
    const reader = new RunReader(8);
    for (const { tokens, confidences } of changes.map((next) => reader.read(next))) {
      expect(Math.max(tokens.length, confidences.length)).toBeLessThanOrEqual(8);
    }
  });
  fc.assert(property, { seed: 3 });
});
