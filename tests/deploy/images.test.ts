import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "@slipstream/protocol";
import { expect, test } from "vitest";
import { clientOf } from "../../scripts/shared/api-client.ts";
import { Container, newAddress, newVolume } from "./support/container.ts";
import { MOCK_MODEL, startHub } from "./support/hub.ts";
import { DOCKERFILE, STAGED } from "./support/image.ts";
import { exec, newFolder } from "./support/programs.ts";
import { runBatch, streamChat } from "./support/requests.ts";

/** The libraries of Debian's slim image, and of Node's own, that an addon may need. */
const BASE_LIBRARIES = /^(libc|libm|libdl|librt|libpthread|libgcc_s|libstdc\+\+|ld-linux.*)\.so/;

const { endpoint } = await startHub();

async function composeConfig(variables: Record<string, string>, ...overrides: string[]) {
  const envFile = join(newFolder("compose"), ".env");
  writeFileSync(envFile, "");
  const files = ["compose.yaml", ...overrides].map((name) => `--file=${packagePath(`deploy/${name}`)}`);
  const env = { PATH: process.env.PATH, ...variables };
  return JSON.parse(
    await exec("docker-compose", [...files, `--env-file=${envFile}`, "config", "--format=json"], { env }),
  );
}

const KEYS = { API_KEY: "client-key", OPERATOR_KEY: "operator-key", BROKER_PASSWORD: "12e4beef" };

test("every back end that was built for an image needs only the base image's libraries", async () => {
  const cuda = packagePath("build/native/slipstream_cuda.node");
  for (const addon of [
    `${STAGED}/node_modules/slipstream/build/native/slipstream_cpu.node`,
    ...[cuda].filter(existsSync),
  ]) {
    const needed = (await exec("readelf", ["--dynamic", addon])).match(/(?<=NEEDED.*\[).*(?=\])/g);
    expect(needed.filter((library) => !BASE_LIBRARIES.test(library))).toEqual([]);
  }
});

test("the CPU image adds under 50 MB to its base", async () => {
  expect(Number.parseInt(await exec("du", ["-sm", STAGED]), 10)).toBeLessThan(50);
});

test("Compose will not start without keys, and builds stages that the Dockerfile has", async () => {
  await expect(composeConfig({ ...KEYS, API_KEY: "" })).rejects.toThrow(/variable API_KEY/);
  const { services } = await composeConfig(KEYS, "compose.cuda.yaml");
  const targets = [services.gateway, services.worker].map(({ build }) => build.target);
  expect(targets).toEqual(["cpu", "cuda"]);
  for (const target of targets) expect(DOCKERFILE).toContain(`FROM runtime AS ${target}\n`);
  expect(services.gateway.ports.map((port) => port.host_ip)).toEqual(["127.0.0.1", "127.0.0.1"]);
});

test("Compose's services turn healthy, stream an answer and run a batch", async () => {
  const { services } = await composeConfig({ ...KEYS, MODEL: MOCK_MODEL, HF_ENDPOINT: endpoint });
  const hosts = Object.keys(services).map((name) => [newAddress(), name]);
  const run = async ([address, hostname]) => {
    const { image = "slipstream-cpu", entrypoint, command, environment, user, ...service } = services[hostname];
    const container = new Container({
      ...{ hostname, address, hosts, image, command: entrypoint, args: command, env: environment },
      user: user.split(":"),
      mounts: (service.volumes ?? []).map(({ target }) => ({ source: newVolume(), target })),
    });
    // `config` leaves a literal $ doubled.
    const check = service.healthcheck?.test.slice(1).map((word) => word.replaceAll("$$", "$"));
    await container.until(() => (check ? container.exec(check).then(() => true) : /ready/i.test(container.output)));
  };
  await Promise.all(hosts.map(run));
  const [gateway] = hosts.find(([, name]) => name === "gateway");
  const client = clientOf(`http://${gateway}:8000`, KEYS.API_KEY);
  await streamChat(client);
  await runBatch(client);
});
