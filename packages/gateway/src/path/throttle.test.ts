import { expect, test } from "vitest";
import { Throttle } from "./throttle.ts";

function after(refusals, gapMs) {
  const throttle = new Throttle();
  for (let left = refusals - 1; left >= 0; left--) throttle.refused("flow", 1000, -left * gapMs);
  return throttle;
}

test("a flood is refused for a moment after each refusal", () => {
  expect(() => after(16, 10).check("flow", 1000, 19)).toThrow(/queue is full/);
  expect(() => after(16, 10).check("flow", 1000, 20)).not.toThrow();
});

test.each([
  ["a few refusals", after(15, 10), "flow", 1000],
  ["occasional refusals", after(100, 100), "flow", 1000],
  ["another tenant's flood", after(100, 10), "other", 1000],
  ["a flood of less patient requests", after(100, 10), "flow", Infinity],
])("a request passes after %s", (_, throttle, flow, timeoutMs) => {
  expect(() => throttle.check(flow, timeoutMs, 1)).not.toThrow();
});
