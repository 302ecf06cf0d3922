import { existsSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";

function readIfPresent(path: string): string {
  return existsSync(path) ? readFileSync(path, "utf8") : "";
}

/** Version 2 keeps "QUOTA PERIOD" in one file, with "max" for no limit. Version 1 has two files, and -1. */
function quotaOf(group: string): number {
  const text = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"].map((name) => readIfPresent(join(group, name)));
  const [quotaUs, periodUs] = text.join(" ").trim().split(/\s+/);
  const cores = Number(quotaUs) / Number(periodUs);
  return cores > 0 ? cores : Infinity;
}

/** The tightest CPU quota, in cores, of this process's cgroup and those above it. `root` stands for "/". */
export function cgroupQuotaCores(root: string): number {
  let cores = Infinity;
  for (const line of readIfPresent(join(root, "proc/self/cgroup")).split("\n")) {
    const [, controllers = "", ...path] = line.split(":");
    if (controllers !== "" && !controllers.split(",").includes("cpu")) continue;
    // In a container the mount may itself be the process's group, whatever the path says: it is the first one read.
    let group = join(root, "sys/fs/cgroup", controllers);
    for (const name of path.join(":").split("/")) {
      group = join(group, name);
      cores = Math.min(cores, quotaOf(group));
    }
  }
  return cores;
}

/** A share of what the affinity mask and the cgroup quota allow. Threads spin, so a part of a core does not count. */
export function defaultThreads(share = 1): number {
  return Math.max(1, Math.floor(share * Math.min(availableParallelism(), cgroupQuotaCores("/"))));
}
