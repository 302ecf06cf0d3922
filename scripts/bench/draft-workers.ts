/**
 * Measures a verifier on core 0 with a draft worker on core 1. It needs Linux's `taskset`.
 *
 *   npx tsx scripts/bench/draft-workers.ts speed TARGET DRAFT [flags of drafts.ts]
 *   npx tsx scripts/bench/draft-workers.ts faults TARGET DRAFT
 *
 * `speed` compares it with that verifier alone, in a cluster of its own. `faults` kills and freezes the draft worker in mid-stream.
 */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { NATS, startServer } from "@slipstream/cluster/local";
import { FREE_PORTS, type Role, startRole } from "../shared/role.ts";
import { timeCompletion } from "../shared/timed-completion.ts";

const FAULT_PROMPT = "The history of the printing press begins";
const FAULT_TOKENS = 28;
const FAULT_AT_TOKENS = [6, 11, 16];

const [mode, target = "", draft = "", ...benchFlags] = process.argv.slice(2);
const [nats, natsAlone] = await Promise.all([startServer(NATS), startServer(NATS)]);
const roles: Role[] = [];
const WORKER = ["worker", target, "--port", "0", "--drain-timeout", "0"];

async function start(args: readonly string[], core?: number): Promise<Role> {
  const wrapper = core === undefined ? [] : ["taskset", "--cpu-list", `${core}`];
  const role = await startRole(args, { wrapper, env: { SLIPSTREAM_NATS: nats.url } });
  roles.push(role);
  return role;
}

const startDraftWorker = () => start(["draft-worker", draft, "--for", target, "--port", "0"], 1);

async function compareSpeed(gateway: Role): Promise<void> {
  await start([...WORKER, "--draft", "off", "--nats", natsAlone.url], 0);
  const alone = await start(["gateway", ...FREE_PORTS, "--nats", natsAlone.url]);
  const script = fileURLToPath(new URL("drafts.ts", import.meta.url));
  const urls = ["--url", `alone=${alone.url}`, "--url", `draft worker=${gateway.url}`];
  const bench = spawn(process.execPath, [...process.execArgv, script, ...urls, ...benchFlags], { stdio: "inherit" });
  [process.exitCode] = await once(bench, "exit");
}

async function measureFaults(gateway: Role, firstDraftWorker: Role): Promise<void> {
  const body = JSON.stringify({ prompt: FAULT_PROMPT });
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`${gateway.url}/tokenize`, { method: "POST", headers, body });
  const { tokens: prompt } = (await reply.json()) as { tokens: number[] };
  const longestGapMs = (arrivalsMs: readonly number[]) =>
    Math.round(Math.max(...arrivalsMs.slice(1).map((ms, index) => ms - (arrivalsMs[index] as number))));

  const undisturbed = await timeCompletion(gateway.url, prompt, FAULT_TOKENS);
  console.log(`no fault: longest gap ${longestGapMs(undisturbed.arrivalsMs)} ms`);
  let draftWorker = firstDraftWorker;
  for (const signal of ["SIGKILL", "SIGSTOP"] as const) {
    const gapsMs: number[] = [];
    for (const faultAt of FAULT_AT_TOKENS) {
      const { tokens, arrivalsMs } = await timeCompletion(gateway.url, prompt, FAULT_TOKENS, (count) => {
        if (count >= faultAt) draftWorker.child.signal(signal);
      });
      assert.deepEqual(tokens, undisturbed.tokens);
      gapsMs.push(longestGapMs(arrivalsMs));
      draftWorker.child.signal("SIGKILL");
      draftWorker = await startDraftWorker();
    }
    console.log(`${signal}: the same tokens, longest gaps ${gapsMs.join(", ")} ms`);
  }
}

try {
  assert(mode === "speed" || mode === "faults", "the first argument is speed or faults");
  const [gateway, draftWorker] = await Promise.all([
    start(["gateway", ...FREE_PORTS]),
    startDraftWorker(),
    start(WORKER, 0),
  ]);
  // The worker has announced itself, but the gateway may not have heard yet.
  await sleep(100);
  await (mode === "speed" ? compareSpeed(gateway) : measureFaults(gateway, draftWorker));
} finally {
  await Promise.all(roles.map(({ child }) => child.stop()));
  await Promise.all([nats.child.stop(), natsAlone.child.stop()]);
}
