import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { addonFolder } from "../packages/kernels/src/addon.ts";
import { ModelCopy } from "./support/model-copy.ts";
import { childrenOf, FREE_PORTS, start } from "./support/slipstream-process.ts";

test.each([
  [undefined, ["GPU-a 0.5", "GPU-a 0.5", "GPU-b 1"]],
  ["3,1,2", ["1 1", "2 1", "3 1"]],
])("with CUDA_VISIBLE_DEVICES=%s, `cluster` gives each worker a card and its share of that", async (visible, seats) => {
  // Two cards are listed. The CUDA addon is an empty file, so the workers end up on the CPU.
  const { path } = new ModelCopy("llama").write("slipstream_cuda.node", "");
  writeFileSync(join(path, "nvidia-smi"), "#!/bin/sh\necho GPU-a\necho GPU-b\n", { mode: 0o755 });
  symlinkSync(join(addonFolder(), "slipstream_cpu.node"), join(path, "slipstream_cpu.node"));
  const env = { PATH: `${path}:${process.env.PATH}`, SLIPSTREAM_ADDON_DIR: path, CUDA_VISIBLE_DEVICES: visible };
  const cluster = await start(["cluster", path, "--workers=3", "--threads=1", ...FREE_PORTS], { env });
  onTestFinished(() => cluster.stop());

  const workers = childrenOf(cluster, " worker ");
  const seatOf = ({ pid }) => {
    const variables = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
    const own = Object.fromEntries(variables.map((variable) => variable.split("=")));
    return `${own.CUDA_VISIBLE_DEVICES} ${own.SLIPSTREAM_MACHINE_SHARE}`;
  };
  expect(workers.map(seatOf).sort()).toEqual(seats);
});
