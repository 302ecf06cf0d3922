import { expect, test } from "vitest";
import { median, percentile } from "./figures.ts";

test("a percentile is one of the values, and its rank rounds up", () => {
  const values = [100, 9, 20, 3];
  expect([0, 0.25, 0.26, 0.5, 0.99, 1].map((share) => percentile(values, share))).toEqual([3, 3, 9, 9, 100, 100]);
  expect(percentile([], 0.5)).toBeNaN();
});

test("a median lies halfway between two middle values", () => {
  expect([[100, 9, 20], [100, 9, 20, 3], [7], []].map(median)).toEqual([20, 14.5, 7, Number.NaN]);
});
