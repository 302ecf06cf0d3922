import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { scratchFolder } from "./support/folders.ts";
import { COMMAND, FREE_PORTS, run, type Server, start } from "./support/slipstream-process.ts";

const SERVE = ["serve", "tests/fixtures/models/llama", "--random-weights", "--threads", "1", ...FREE_PORTS];
const SMALL = ["--token-ids", "10-199", "--prompt-tokens", "20-40", "--output-tokens", "12"];

const folder = scratchFolder(afterAll);
const inFolder = (name) => join(folder, name);
let server: Server;

beforeAll(async () => {
  server = await start(SERVE);
});

const load = (...args) => run(["load", "--url", `http=${server.httpUrl}`, ...args]);

test("HTTP and gRPC do the same work, and only a round's own prefix is cached", async () => {
  const flags = [...SMALL, "--prefix-tokens", "64", "--concurrency", "1", "--requests", "4", "--json", "-"];
  const { code, stdout, stderr } = await load("--url", `grpc=grpc://${server.grpcAddress}`, ...flags);
  expect(code, stderr).toBe(0);
  expect(stderr).toMatch(/http, 1 client: [\d.]+× the output tokens a second of grpc/);
  const rounds = JSON.parse(stdout).points.flatMap((point) => point.rounds);
  expect(rounds).toHaveLength(6);
  for (const round of rounds) {
    expect(round).toMatchObject({ succeeded: 4, promptTokens: 376, outputTokens: 48, cachedShare: (3 * 64) / 376 });
  }
});

test("conversations in an open loop find their earlier turns cached", async () => {
  const flags = ["--workload", "multi-turn", "--turns", "3", "--conversations", "2", "--rate", "100", "--json", "-"];
  const { summary } = JSON.parse((await load(...SMALL, ...flags)).stdout).points[0];
  expect(summary).toMatchObject({ succeeded: 6, outputTokens: 72, errors: [] });
  expect(summary.cachedShare).toBeGreaterThan(0.1);
});

test("a missed target fails the command, and saved runs make one report", async () => {
  const prompts = inFolder("prompts.jsonl");
  writeFileSync(prompts, '\ufeff{"prompt": "Hello", "max_tokens": 4}\r\n{"prompt": [11, 12], "max_tokens": 4}\r\n');
  const measure = (limitMs, name) =>
    load("--prompts", prompts, "--max-first-token-ms", limitMs, "--label", `<${name}>`, "--json", inFolder(name));
  expect(await measure("60000", "met")).toMatchObject({ code: 0, stdout: expect.stringContaining("2/2") });
  expect(await measure("0", "missed")).toMatchObject({ code: 1, stdout: expect.stringContaining("missed the target") });

  const shown = await run(["load", "--from", inFolder("met"), inFolder("missed"), "--html", inFolder("report.html")]);
  expect(shown).toMatchObject({ code: 0, stdout: expect.stringMatching(/<met>: http.*\n<missed>: http/) });
  const page = readFileSync(inFolder("report.html"), "utf8");
  expect(page).toContain("Chart.js v4");
  expect(page).toContain("<td>&#60;missed&#62;: http</td>");
  expect((await run(["load", "--from", "package.json"])).stderr).toContain("a file written by slipstream load --json");
});

test("a server that is killed in mid-run gives counted errors", async () => {
  const doomed = await start(SERVE);
  const flags = ["--url", doomed.httpUrl, ...SMALL, "--requests", "16", "--rounds", "200", "--json", "-"];
  const child = spawn(process.execPath, [COMMAND, "load", ...flags]);
  const firstRoundEnded = once(child.stderr, "data");
  const [stdout, [code]] = await Promise.all([
    text(child.stdout),
    once(child, "close"),
    firstRoundEnded.then(() => doomed.stop("SIGKILL")),
  ]);
  const { rounds } = JSON.parse(stdout).points[0];
  expect(code).toBe(1);
  expect(rounds.at(-1)).toMatchObject({ outputTokensPerSecond: 0, errors: [{ kind: "connection", count: 16 }] });
});

test("a flag can come from the environment", async () => {
  const env = { SLIPSTREAM_URL: `named=${server.httpUrl}`, SLIPSTREAM_REQUESTS: "2" };
  expect((await run(["load", ...SMALL], { env })).stdout).toMatch(/^named +16 clients +2\/2/m);
});

test.each([
  [["--prompts", "package.json"], "package.json, line 1: not valid JSON"],
  [["--prompts", "package.json", "--html", "./package.json"], "another flag names the same file"],
  [["--json", "absent/run.json"], "cannot write absent/run.json"],
  [["--prompt-tokens", "9-3"], "a range such as 16-256"],
  [["--concurrency", "2", "--rate", "2"], "cannot be used with"],
  [["--find-rate"], "needs a latency target"],
  [["--rate", "1e6"], "over the limit of 1000000"],
  [["--api-key", "one", "two"], "one --api-key for each --url"],
])("%j is refused", async (flags, reason) => {
  expect(await load(...flags)).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining(reason) });
});
