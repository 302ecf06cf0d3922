import { expect, test } from "vitest";
import { pollDelayMs } from "./remote.ts";

test("a batch is seen to end within a tenth of its time, and a long one is asked after once a second", () => {
  const asksAtMs = [0];
  while (asksAtMs.at(-1) < 600_000) asksAtMs.push(asksAtMs.at(-1) + pollDelayMs(asksAtMs.at(-1)));
  for (const endMs of [50, 120, 3000, 500_000]) {
    expect(asksAtMs.find((atMs) => atMs >= endMs)).toBeLessThanOrEqual(Math.min(1.1 * endMs, endMs + 1000));
  }
  expect(asksAtMs.length).toBeLessThan(600 + 60);
});
