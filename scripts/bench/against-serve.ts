/**
 * Runs `slipstream load` on `cluster` and on `serve`, in turn. Run it after `npm run setup`, with
 * `npx tsx scripts/bench/against-serve.ts WORKERS MODEL [LOAD_FLAG...]`. With two workers or more, requests use Redis.
 */
import { spawnSync } from "node:child_process";
import { COMMAND, startRole } from "../shared/role.ts";

const [workers = "1", model = "", ...loadFlags] = process.argv.slice(2);
const flags = [model, "--draft", "off", "--log-level", "warn"];
const cluster = await startRole(["cluster", ...flags, "--workers", workers]);
const serve = await startRole(["serve", ...flags]);
const urls = ["--url", `cluster=${cluster.url}`, `serve=${serve.url}`];
process.exitCode =
  spawnSync(process.execPath, [COMMAND, "load", ...urls, ...loadFlags], { stdio: "inherit" }).status ?? 1;
await Promise.all([cluster.child.stop(), serve.child.stop()]);
