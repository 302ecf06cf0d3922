import { expect, test } from "vitest";
import { FAULTS } from "../scripts/check/chaos/faults.ts";
import { runChaos } from "../scripts/check/chaos/run.ts";

test("through one fault of each kind, every stream equals its twin and nothing is left behind", async () => {
  const kinds = Object.keys(FAULTS);
  const { faults, streams, problems } = await runChaos({ seed: "test", faults: kinds.length, partition: false });
  expect(problems).toEqual([]);
  expect(Object.keys(faults).sort()).toEqual(kinds.sort());
  expect(streams.equalThroughFaults).toBeGreaterThan(0);
}, 300_000);
