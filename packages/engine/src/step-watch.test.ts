import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { StepWatch } from "./step-watch.ts";

const DECODE = { tokens: 1, pairs: 100 };
const PREFILL = { tokens: 512, pairs: 51_200 };

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function afterOneDecode(): StepWatch {
  const watch = new StepWatch();
  watch.submitted(DECODE);
  watch.finished(50);
  return watch;
}

test("a step that does not return is stuck, until it does", () => {
  const watch = afterOneDecode();
  watch.submitted(DECODE);
  vi.advanceTimersByTime(10_000);
  expect(watch.problem()).toBeUndefined();
  vi.advanceTimersByTime(1000);
  expect(watch.problem()).toBe("a step has run for 11 s");
  watch.finished(11_000);
  expect(watch.problem()).toBeUndefined();
});

test("a long prefill is healthy, and so is an idle engine, which keeps no timer", () => {
  const watch = afterOneDecode();
  vi.advanceTimersByTime(600_000);
  expect([watch.problem(), vi.getTimerCount()]).toEqual([undefined, 0]);
  watch.submitted(PREFILL);
  vi.advanceTimersByTime(60_000);
  expect(watch.problem()).toBeUndefined();
  vi.advanceTimersByTime(300_000);
  expect(watch.problem()).toBeDefined();
});

test("a closed watch keeps no timer, and takes a step that still returns", () => {
  const watch = new StepWatch();
  watch.submitted(DECODE);
  watch.close();
  vi.advanceTimersByTime(600_000);
  watch.finished(1);
  expect([watch.problem(), vi.getTimerCount()]).toEqual([undefined, 0]);
});
