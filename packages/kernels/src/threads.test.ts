import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { cgroupQuotaCores } from "./threads.ts";

it.each([
  { name: "no cgroups", files: {}, cores: Infinity },
  { name: "no limit", groups: "0::/\n", files: { "cpu.max": "max 100000\n" }, cores: Infinity },
  { name: "a container's limit", groups: "0::/\n", files: { "cpu.max": "200000 100000\n" }, cores: 2 },
  {
    name: "a tighter limit above the process's group",
    groups: "0::/pods/a:b/main\n",
    files: { "pods/a:b/cpu.max": "150000 100000\n", "pods/a:b/main/cpu.max": "800000 100000\n" },
    cores: 1.5,
  },
  {
    name: "version 1, mounted at the process's group",
    groups: "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n",
    files: { "cpu,cpuacct/cpu.cfs_quota_us": "300000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n" },
    cores: 3,
  },
  {
    name: "version 1 with no limit",
    groups: "4:cpu:/\n",
    files: { "cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n" },
    cores: Infinity,
  },
])("finds the CPU quota with $name", ({ groups, files, cores }) => {
  const root = mkdtempSync(join(tmpdir(), "slipstream-cgroup-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const write = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  };
  if (groups) write("proc/self/cgroup", groups);
  for (const [path, text] of Object.entries(files)) write(join("sys/fs/cgroup", path), text);
  expect(cgroupQuotaCores(root)).toBe(cores);
});
