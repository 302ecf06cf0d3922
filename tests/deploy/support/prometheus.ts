import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { freeAddress, selects } from "./control-plane.ts";
import type { Pods } from "./pods.ts";
import { Daemon, newFolder } from "./programs.ts";

/** A real Prometheus, with the targets and rules that the Prometheus Operator would make of a namespace's objects. */
export async function startPrometheus(objects, pods: Pods) {
  const folder = newFolder("prometheus");
  const write = (name, value) => {
    writeFileSync(join(folder, name), JSON.stringify(value));
    return join(folder, name);
  };
  const config = write("config.yaml", {
    global: { scrape_interval: "1s", evaluation_interval: "1s" },
    rule_files: [write("rules.yaml", objects.PrometheusRule[0].spec)],
    scrape_configs: [{ job_name: "monitor", static_configs: targetsOf(objects, pods) }],
  });
  const address = await freeAddress();
  const flags = [`--config.file=${config}`, `--storage.tsdb.path=${folder}/data`, `--web.listen-address=${address}`];
  const daemon = new Daemon("prometheus", flags);
  await daemon.until(async () => (await fetch(`http://${address}/-/ready`)).ok);

  async function call(path: string, parameters = {}) {
    const { data, error } = await (
      await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)
    ).json();
    if (error) throw new Error(error);
    return data;
  }
  return { call, query: async (query: string) => (await call("query", { query })).result };
}

function targetsOf({ ServiceMonitor: [{ spec }], Service }, pods: Pods) {
  return Service.filter((service) => selects(spec.selector.matchLabels, service)).flatMap(
    ({ metadata, spec: { ports } }) =>
      ports
        .filter(({ name }) => spec.endpoints.some(({ port }) => port === name))
        .flatMap(({ name: endpoint, targetPort }) =>
          pods.behind(metadata.name).map((pod) => ({
            targets: [`${pods.address(pod)}:${targetPort}`],
            labels: {
              namespace: metadata.namespace,
              job: metadata.labels[spec.jobLabel],
              pod: pod.metadata.name,
              endpoint,
            },
          })),
        ),
  );
}
