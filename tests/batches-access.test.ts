import { once } from "node:events";
import { get } from "node:http";
import { BatchStore } from "@slipstream/cluster/batches";
import { startGateway } from "@slipstream/gateway";
import { expect, onTestFinished, test } from "vitest";
import { addRedis, clientOf, GatedEngine, jsonLines, rowsOf, upload } from "./support/batches.ts";
import { silent } from "./support/free-cluster.ts";

async function start(options) {
  const [service, store] = [new GatedEngine(), new BatchStore({ redisUrl: (await addRedis()).url })];
  const places = { host: "127.0.0.1", port: 0, grpcPort: 0 };
  const gateway = await startGateway({ ...places, service, logger: silent, batching: { store, service }, ...options });
  onTestFinished(() => gateway.close(0).then(() => store.close()));
  return { ...gateway, client: clientOf(gateway.httpUrl) };
}

async function statusAt(url, host) {
  const [response] = await once(get(url, { headers: { host, authorization: "Bearer default" } }), "response");
  return response.resume().statusCode;
}

test("without keys, a page that points its own host name at loopback reads no file and no batch", async () => {
  const { client, httpUrl } = await start({ corsOrigins: ["https://proxy.example"] });
  const { id } = await upload(client, jsonLines(rowsOf(1)));
  const hosts = ["page.example:8000", "localhost.example", "localhost:8000", "[::1]:8000", "proxy.example"];
  for (const path of ["files", `files/${id}/content`, "batches"]) {
    const statuses = await Promise.all(hosts.map((host) => statusAt(`${httpUrl}/v1/${path}`, host)));
    expect(statuses, path).toEqual([401, 401, 200, 200, 200]);
  }
});

test("with keys, files are served under any host name", async () => {
  const { httpUrl } = await start({ tenantOf: (key) => key });
  expect(await statusAt(`${httpUrl}/v1/files`, "page.example")).toBe(200);
});
