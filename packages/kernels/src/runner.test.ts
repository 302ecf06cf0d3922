import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { BLOCK_TOKENS } from "@slipstream/protocol";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { addonFolder } from "./addon.ts";
import { assemblePlan, PLAIN_ADMISSION } from "./assemble-plan.ts";
import { availableTargets, chooseDevice } from "./device.ts";
import { LAST_SAMPLED, SAMPLE } from "./plan.ts";
import { syntheticProgram } from "./synthetic-program.ts";
import { backendsUnderTest } from "./testing/backends.ts";
import { DEFAULT_OPTIONS, Driver } from "./testing/driver.ts";
import { TINY } from "./testing/shapes.ts";

const program = syntheticProgram(TINY);
const newPlan = () =>
  assemblePlan(
    program,
    [{ ...PLAIN_ADMISSION, slot: 0, topLogprobs: 1 }],
    [{ slot: 0, start: 0, tokens: [1, 2, 3], targets: [SAMPLE], tables: [[0]] }],
  );

describe.each(backendsUnderTest())("a runner on $name", (backend) => {
  const using = (use) => Driver.using(backend, program, {}, ({ runner }) => use(runner));

  it("reports its sizes", () =>
    using(async ({ info }) => {
      expect(info.matrixBytes).toHaveLength(program.matrices.length);
      expect(info.matrixBytes[0]).toBeGreaterThanOrEqual(TINY.vocabularySize * TINY.width * 2);
      expect(info.blockBytes[0]).toBeGreaterThanOrEqual(BLOCK_TOKENS * 2 * TINY.headSize * 2);
      expect(info.freeBytes).toBeGreaterThan(0);
      expect(info.numerics).not.toBe("");
    }));

  it("copies a plan, so that its arrays can be reused at once", () =>
    using(async (runner) => {
      const plan = newPlan();
      const steps = [runner.submit(newPlan()), runner.submit(plan)];
      for (const array of [plan.spans, plan.tokens, plan.blocks, plan.targets]) array.fill(2 ** 30);
      const [expected, actual] = await Promise.all(steps);
      expect(actual.logprobs).toEqual(expected.logprobs);
    }));

  it("times steps, and operations when asked, with the same result", () =>
    using(async (runner) => {
      const plain = await runner.submit(newPlan());
      runner.timeOperations(true);
      const timed = await runner.submit(newPlan());
      expect(plain.operationMs).toBeUndefined();
      expect(timed.operationMs).toHaveLength(program.operations.length);
      expect(timed.logprobs).toEqual(plain.logprobs);
      expect(timed.busyMs).toBeGreaterThan(0);
      expect(timed.idleMs).toBeGreaterThan(0);
    }));

  it("rejects what is waiting when it closes, and all that comes later", () =>
    using(async (runner) => {
      const steps = Array.from({ length: 5 }, () => runner.submit(newPlan()));
      runner.close();
      const outcomes = await Promise.allSettled([...steps, runner.submit(newPlan()), runner.measureCeilings()]);
      expect(outcomes.map((outcome) => outcome.reason?.code)).toEqual(Array(7).fill("cancelled"));
    }));

  const finalNorm = (operations) => operations.at(-1).norm.weight;
  const keyNorm = (operations) => operations.find((operation) => operation.keyNorm).keyNorm.weight;

  it.each([
    { name: "when greedy", vectorOf: finalNorm, temperature: 0 },
    { name: "when sampling", vectorOf: finalNorm, temperature: 1 },
    { name: "beside a banned token", vectorOf: finalNorm, temperature: 0, banned: [3] },
    { name: "through an fp8 cache", vectorOf: keyNorm, temperature: 0, kvType: backend.hasFp8 ? "fp8" : "auto" },
  ])(
    "yields no token from NaN weights $name, and fails for good",
    async ({ vectorOf, temperature, banned = [], kvType = "auto" }) => {
      const broken = syntheticProgram({ ...TINY, headNorms: true });
      const [weight] = broken.vectors[vectorOf(broken.operations)].parts;
      weight.source = { kind: "values", values: new Float32Array(weight.columns).fill(NaN) };
      await Driver.using(backend, broken, { kvType }, async (driver) => {
        const sampling = { ...PLAIN_ADMISSION.sampling, temperature, topP: 0.9 };
        const sequence = driver.admit({ sampling, bannedTokens: Int32Array.from(banned), bannedUntil: 9 });
        const steps = [[1, 2], [LAST_SAMPLED]].map((tokens) => driver.span(sequence, tokens, [SAMPLE]));
        await Promise.all(steps.map((step) => expect(step).rejects.toThrow("not finite")));
        await expect(driver.runner.submit(newPlan())).rejects.toMatchObject({ code: "internal" });
      });
    },
  );
});

describe("choosing a device", () => {
  it("takes the GPU exactly where there is one, and says why", () => {
    const hasGpu = availableTargets("cuda").length > 0;
    expect(chooseDevice("cpu").device).toBe("cpu");
    expect(chooseDevice("auto")).toEqual({ device: hasGpu ? "cuda" : "cpu", reason: expect.stringMatching(/\w/) });
    if (!hasGpu) expect(() => chooseDevice("cuda")).toThrow("cannot use CUDA");
  });
});

describe("a process with an open runner", () => {
  const folder = mkdtempSync(join(tmpdir(), "slipstream-kernels-"));
  afterAll(() => rmSync(folder, { recursive: true }));
  const fixture = join(folder, "fixture.mjs");

  // Each scenario runs in a process of its own, on the main thread or in a worker that is then terminated.
  beforeAll(() => {
    const contents = `
      import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
      import { assemblePlan, PLAIN_ADMISSION } from "./assemble-plan.ts";
      import { loadRunner } from "./index.ts";
      import { syntheticProgram } from "./synthetic-program.ts";
      import { TINY } from "./testing/shapes.ts";

      async function reach(stage) {
        const program = syntheticProgram({ ...TINY, feedForward: 4000 });
        const loading = loadRunner(program, { ...${JSON.stringify(DEFAULT_OPTIONS)}, device: "cpu" });
        if (stage === "loading") return;
        const runner = await loading;
        await runner.allocateCache([1]);
        const span = { slot: 0, start: 0, tokens: Array(32).fill(1), targets: [-1], tables: [[0]] };
        const plan = assemblePlan(program, [{ ...PLAIN_ADMISSION, slot: 0 }], [span]);
        await runner.submit(plan);
        const again = () => runner.submit(plan).then(again);
        if (stage === "stepping") for (let i = 0; i < 4; i++) again();
      }

      const [stage, ending] = process.argv.slice(2);
      if (!isMainThread) {
        await reach(workerData);
        parentPort.postMessage("ready");
      } else if (ending.includes("worker")) {
        const worker = new Worker(new URL(import.meta.url), { workerData: stage });
        await new Promise((resolve) => worker.once("message", resolve));
        if (ending.includes("terminates")) await worker.terminate();
      } else {
        await reach(stage);
      }
      if (isMainThread) process.stdout.write("reached");
      if (ending?.includes("exits")) process.exit(0);`;
    const resolveDir = fileURLToPath(new URL(".", import.meta.url));
    return build({ stdin: { contents, resolveDir }, outfile: fixture, bundle: true, format: "esm", platform: "node" });
  });

  const endings = ["exits", "exits with a worker", "terminates its worker"];
  it.each([
    ...["loading", "stepping", "idle"].flatMap((stage) => endings.map((ending) => [ending, stage])),
    ["runs out of work", "idle"],
  ])("ends cleanly when it %s while %s", async (ending, stage) => {
    const env = { ...process.env, SLIPSTREAM_ADDON_DIR: addonFolder() };
    const output = await promisify(execFile)(process.execPath, [fixture, stage, ending], { env, timeout: 50_000 });
    expect(output).toEqual({ stdout: "reached", stderr: "" });
  });
});
