import { median } from "@slipstream/protocol";
import { describe, expect, test } from "vitest";
import { tokensOf } from "../testing/requests.ts";
import { CostModel } from "./cost-model.ts";
import { fitNonNegative } from "./fit.ts";
import { Pacer } from "./pacer.ts";
import { Work } from "./work.ts";

const FULL = [{ windowTokens: Infinity, share: 1 }];

/** Simulated devices. The GPU hides the weights' pass behind its arithmetic and pads its rows, so it is not linear. */
const DEVICES = {
  cpu: {
    targetMs: 100,
    maxTokens: 512,
    timeMs: (work) => 6 + 0.9 * work.tokens + 0.3 * work.outputs + 4e-4 * work.context + 5e-4 * work.pairs,
  },
  gpu: {
    targetMs: 25,
    maxTokens: 8192,
    timeMs: (work) =>
      0.3 + Math.max(5.3, 0.024 * 64 * Math.ceil(work.tokens / 64)) + 5e-5 * work.context + 1e-6 * work.pairs,
  },
};

function decodes(streams, context) {
  const work = new Work(FULL);
  for (let stream = 0; stream < streams; stream++) work.addSpan(context, 1, 1);
  return work;
}

/** A pacer on a device whose times vary by 8% either way. */
function simulate({ targetMs, maxTokens, timeMs }) {
  const pacer = new Pacer(targetMs);
  const noise = tokensOf(1, 10_000);
  const run = (work, paced, slowdown = 1) => {
    const ms = timeMs(work) * slowdown * (0.92 + (0.16 * noise.pop()) / 199);
    pacer.observe(work, ms, paced);
    return ms;
  };
  const prefill = (streams, { from = 0, slowdown = 1 } = {}) => {
    const stepsMs = [];
    for (let start = from; start < from + 4000; ) {
      const work = decodes(streams, 200);
      const chunk = { start, maxTokens: Math.min(from + 4000 - start, maxTokens - streams), scored: false };
      const tokens = pacer.chunkTokens(work, pacer.pace(work), chunk);
      expect(tokens).toBeGreaterThan(0);
      stepsMs.push(run(work.addSpan(start, tokens, 0), true, slowdown));
      start += tokens;
    }
    return stepsMs;
  };
  run(new Work(FULL).addSpan(0, 30, 1), false);
  return { pacer, run, prefill };
}

describe.each(Object.entries(DEVICES))("on a simulated %s", (_, device) => {
  test.each([1, 4, 16])(
    "a 4,000-token prompt keeps %i streams under the target, having seen only decodes",
    (streams) => {
      const { run, prefill } = simulate(device);
      for (let step = 0; step < 5000; step++) run(decodes(streams, 200), false);
      expect(Math.max(...prefill(streams))).toBeLessThan(device.targetMs);
      const again = prefill(streams);
      expect(Math.max(...again)).toBeLessThan(device.targetMs);
      // The last chunk is only what is left of the prompt.
      expect(median(again.slice(0, -1))).toBeGreaterThan(0.6 * device.targetMs);
    },
  );

  test("a prompt that starts deep in a cached prefix stays under it too", () => {
    const { run, prefill } = simulate(device);
    for (let step = 0; step < 50; step++) run(decodes(4, 200), false);
    expect(Math.max(...prefill(4, { from: 16_000 }))).toBeLessThan(device.targetMs);
  });

  test("steps that stall do not shrink the chunks for long", () => {
    const { run, prefill } = simulate(device);
    run(new Work(FULL).addSpan(0, 100, 1), false, 30);
    for (let step = 0; step < 200; step++) run(decodes(4, 200), false, step % 50 === 49 ? 100 : 1);
    prefill(4);
    expect(median(prefill(4))).toBeGreaterThan(0.5 * device.targetMs);
  });

  test("the chunks follow a device that slows down, from the second step on", () => {
    const { run, prefill } = simulate(device);
    run(decodes(4, 200), false);
    prefill(4);
    const [, ...later] = prefill(4, { slowdown: 1.6 });
    expect(Math.max(...later)).toBeLessThan(device.targetMs);
  });

  test("where decodes alone miss the target, prompts get about half of the time", () => {
    const decodeMs = device.timeMs(decodes(16, 200));
    const { run, prefill } = simulate({ ...device, targetMs: decodeMs / 2 });
    for (let step = 0; step < 50; step++) run(decodes(16, 200), false);
    const stepMs = median(prefill(16));
    expect(stepMs).toBeGreaterThan(1.5 * decodeMs);
    expect(stepMs).toBeLessThan(2.5 * decodeMs);
  });
});

test("with nobody decoding there is no limit", () => {
  expect(new Pacer(1).pace(new Work(FULL))).toBeUndefined();
});

test("the cost model predicts a size that it has not seen", () => {
  const costs = new CostModel();
  const seen = [1, 4, 16].flatMap((streams) => [decodes(streams, 100), decodes(streams, 2000)]);
  seen.push(new Work(FULL).addSpan(0, 256, 1), new Work(FULL).addSpan(2000, 64, 0));
  for (const work of seen) costs.observe(work, DEVICES.cpu.timeMs(work));
  const unseen = decodes(9, 700).addSpan(1200, 150, 1);
  expect(costs.predictMs(unseen) / DEVICES.cpu.timeMs(unseen)).toBeCloseTo(1, 1);
});

test("the cost model follows a mixture of experts, whose first tokens each bring more weights to read", () => {
  const timeMs = ({ tokens }) => 20 + 600 * (1 - (120 / 128) ** tokens) + 2 * tokens;
  const costs = new CostModel(8 / 128);
  const seen = [decodes(1, 100), decodes(4, 100), decodes(64, 100), new Work(FULL).addSpan(0, 512, 1)];
  for (const work of seen) costs.observe(work, timeMs(work));
  for (const unseen of [decodes(2, 100), decodes(16, 100), decodes(8, 100).addSpan(0, 150, 1)]) {
    expect(costs.predictMs(unseen) / timeMs(unseen)).toBeCloseTo(1, 1);
  }
});

test("a fit has no negative coefficient, even where the data slopes down", () => {
  const samples = [1, 2, 3].map((x) => ({ features: [1, x], value: 10 - x, weight: 1 }));
  expect(fitNonNegative(samples, [0, 0])).toEqual([expect.closeTo(7.83, 1), 0]);
});

test.each([1, 20, 45, Infinity])("work counts the pairs that a window of %d allows", (windowTokens) => {
  const work = new Work([{ windowTokens, share: 1 }]).addSpan(30, 25, 1);
  const seen = Array.from({ length: 25 }, (_, row) => Math.min(30 + row + 1, windowTokens));
  expect(work.pairs).toBe(seen.reduce((sum, count) => sum + count));
  expect(work.context).toBe(seen[0] + 24);
});
