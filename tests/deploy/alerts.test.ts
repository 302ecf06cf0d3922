/** What the alerts mean: promtool plays them an hour of samples, one a minute. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { CHART } from "./support/control-plane.ts";
import { exec, newFolder } from "./support/programs.ts";

const VALUES = "monitoring.alerts=true,monitoring.serviceMonitor=true,models.a.model=m,models.a.draft.model=d";
const MODEL = 'gen_ai_request_model="m"';
const ended = (ending, route = "online") => `slipstream_requests_ended_total{route="${route}", ending="${ending}"}`;
const firstTokens = (seconds) => `gen_ai_server_time_to_first_token_bucket{${MODEL}, le="${seconds}"}`;
const [GATEWAY, CRASHES] = ['up{endpoint="gateway-http"}', `slipstream_resumptions_total{${MODEL}, cause="crash"}`];
const [RUNNING, WAITING, KV_USAGE, DRAFT_WORKERS, BACKLOG] = [
  "requests_running",
  "requests_waiting",
  "kv_cache_usage",
  "draft_workers",
  "batch_backlog",
].map((name) => `slipstream_${name}{${MODEL}}`);

/** Busy with a large batch, and with one crash. "A+BxN" starts at A and adds B, N times. */
const HEALTHY = {
  ...{ [GATEWAY]: "1x60", [RUNNING]: "8x60", [WAITING]: "0x60", [KV_USAGE]: "0.99x60", [DRAFT_WORKERS]: "1x60" },
  ...{ [ended("ok")]: "0+100x60", [ended("internal")]: "0+1x60", [ended("overloaded")]: "0+1x60" },
  ...{ [ended("ok", "batch row")]: "0+100000x60", [BACKLOG]: "9000000-100000x60", [CRASHES]: "0x46 9x14" },
  ...{ [firstTokens(10)]: "0+99x60", [firstTokens(100)]: "0+100x60", [firstTokens("+Inf")]: "0+100x60" },
};

const folder = newFolder("alerts");
const flags = ["--namespace=space", "--kube-version=1.34.0", `--set=${VALUES}`, "--show-only=templates/alerts.yaml"];
const { spec } = parse(
  await exec("helm", ["template", "release", CHART, ...flags], { env: { PATH: process.env.PATH, HOME: folder } }),
);
writeFileSync(join(folder, "rules.yaml"), JSON.stringify(spec));

test.each([
  ["nothing is wrong", {}, undefined],
  ["the gateways are down", { [GATEWAY]: "1x50 0x10" }, "NoGateway"],
  ["the workers have gone", { [RUNNING]: "8x40" }, "NoWorker"],
  ["the draft workers have gone", { [DRAFT_WORKERS]: "1x30 0x30" }, "NoDraftWorker"],
  ["online requests fail beside a large batch", { [ended("unavailable")]: "0+10x60" }, "RequestsFailing"],
  ["online requests are refused beside a large batch", { [ended("overloaded")]: "0+10x60" }, "Overloaded"],
  ["a fifth of first tokens are slow", { [firstTokens(10)]: "0+80x60" }, "SlowFirstToken"],
  ["requests wait on a full cache", { [WAITING]: "3x60" }, "KvCacheFull"],
  ["a worker crashes every seven minutes", { [CRASHES]: "0x20 1x6 2x6 3x6 4x6 5x6 6x6" }, "WorkersCrashing"],
  ["a batch stands still", { [BACKLOG]: "500x60" }, "BatchStalled"],
])("when %s, that alone fires, with the release's labels", async (_, changes, alert) => {
  const input_series = Object.entries({ ...HEALTHY, ...changes }).map(([series, values]) => ({
    series: series.replace("{", '{namespace="space", job="release", '),
    values,
  }));
  const labels = `{alertname="Slipstream${alert}", namespace="space", job="release"}`;
  const expr = 'count by (alertname, namespace, job) (ALERTS{alertstate="firing"})';
  const expectation = { expr, eval_time: "60m", exp_samples: alert ? [{ labels, value: 1 }] : [] };
  const tests = [{ interval: "1m", input_series, promql_expr_test: [expectation] }];
  writeFileSync(join(folder, "test.yaml"), JSON.stringify({ rule_files: ["rules.yaml"], tests }));
  expect(await exec("promtool", ["test", "rules", "test.yaml"], { cwd: folder })).toContain("SUCCESS");
});
