import { once } from "node:events";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { connectGrpc, NARROW, openStream, readStream } from "../scripts/shared/raw-clients.ts";
import { makeCertificate } from "./support/certificate.ts";
import { scratchFolder } from "./support/folders.ts";
import { tinyModel } from "./support/reference.ts";
import { FREE_PORTS, run, start } from "./support/slipstream-process.ts";

const SERVE = ["serve", tinyModel("llama").path, "--threads", "1", "--kv-cache-tokens", "4096", ...FREE_PORTS];
const [OLD, NEW, OTHER] = ["old", "new", "other"].map((name) => `${name}-key-0123456789`);
const folder = scratchFolder(afterAll);

function keysFile(name, text) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

function complete({ httpUrl }, key, body = {}) {
  return fetch(`${httpUrl}/v1/completions`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${key}` },
    body: JSON.stringify({ prompt: Array(100).fill(7), max_tokens: 1, ignore_eos: true, ...body }),
  });
}

test("a tenant keeps its cache through a change of key, and shares it with no other", async () => {
  const path = keysFile("rotated", `acme ${OLD}\nother ${OTHER}\n`);
  const server = await start([...SERVE, "--api-keys-file", path, "--api-key", "own"]);
  const cached = async (key, body = {}) => {
    const response = await complete(server, key, body);
    return (await response.json()).usage?.prompt_tokens_details.cached_tokens ?? `status ${response.status}`;
  };
  expect([await cached(OLD), await cached(OLD), await cached(NEW)]).toEqual([0, 96, "status 401"]);
  expect([await cached(OTHER), await cached("own"), await cached(OLD, { cache_salt: "user" })]).toEqual([0, 0, 0]);

  writeFileSync(path, `acme ${NEW}\n`);
  await expect.poll(() => cached(NEW)).toBe(96);
  expect([await cached(OLD), await cached(OTHER), await cached("own")]).toEqual(["status 401", "status 401", 96]);

  writeFileSync(path, `${OLD}\n`);
  await expect.poll(() => server.output.stderr).toMatch(/line 1: .* stays in use/);
  expect(await cached(NEW)).toBe(96);
  writeFileSync(path, "");
  await expect.poll(() => cached(NEW)).toBe("status 401");
  expect((await server.stop()).stderr).not.toContain("key-0123");
});

test("both ports speak TLS, and take up a renewed certificate", async () => {
  const [first, second] = [makeCertificate(), makeCertificate()];
  const server = await start([...SERVE, "--tls-cert", first.cert, "--tls-key", first.key]);
  const statusTrusting = ({ cert }) =>
    once(get(`${server.httpUrl}/v1/models`, { ca: readFileSync(cert), agent: false }), "response").then(
      ([response]) => response.resume().statusCode,
      (error) => error.code,
    );
  const chat = async (scheme, { cert }) => {
    const env = { GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: cert };
    return (await run(["chat", "--url", `${scheme}://${server.grpcAddress}`, "--max-tokens", "2", "Hi"], { env })).code;
  };
  expect([await statusTrusting(first), await statusTrusting(second)]).toEqual([200, "DEPTH_ZERO_SELF_SIGNED_CERT"]);
  await expect(fetch(`${server.httpUrl.replace("https", "http")}/healthz`)).rejects.toThrow();
  expect(await Promise.all([chat("grpcs", first), chat("grpc", first)])).toEqual([0, 1]);

  copyFileSync(second.key, first.key);
  copyFileSync(second.cert, first.cert);
  await expect.poll(() => statusTrusting(second)).toBe(200);
  expect(await chat("grpcs", second)).toBe(0);
  expect((await server.stop()).code).toBe(0);
});

test("a bad setting is one line, before the model loads", async () => {
  const [first, second] = [makeCertificate(), makeCertificate()];
  const cases = [
    [["--tls-cert", first.cert], /go together/],
    [["--tls-cert", first.cert, "--tls-key", second.key], /its unencrypted key, in PEM: key values mismatch/],
    [["--api-keys-file", join(folder, "absent")], /cannot read .*absent/],
    [["--api-keys-file", keysFile("heading", `tenant key\nacme ${OLD}`)], /heading, line 1/],
    [["--cors-origin", "example.com"], /such as https:/],
  ];
  for (const [flags, problem] of cases) {
    const { code, stderr } = await run(["serve", join(folder, "no-model"), ...FREE_PORTS, ...flags]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(problem)]);
    expect(stderr).toMatch(/^error: .*\n$/);
  }
});

const statusOf = async ({ httpUrl }, path) => (await fetch(httpUrl + path)).status;

test("on SIGTERM a server turns unready, and serves on through --drain-delay", async () => {
  const server = await start([...SERVE, "--drain-delay", "600"]);
  void server.stop();
  await expect.poll(() => statusOf(server, "/readyz")).toBe(503);
  expect([await statusOf(server, "/healthz"), (await complete(server, "")).status]).toEqual([200, 200]);
  await server.stop("SIGKILL");
});

test("after that delay it refuses new requests, and finishes even an unread stream", async () => {
  const server = await start([...SERVE, "--drain-delay", "0.1", "--drain-timeout", "600"]);
  const session = connectGrpc(server.grpcAddress, NARROW);
  const unread = openStream(session, { prompts: [{ text: "Hi" }], parameters: { maxTokens: 900, ignoreEos: true } });
  await once(unread, "response");
  const ended = server.stop();
  await expect.poll(() => statusOf(server, "/v1/models")).toBe(503);
  expect((await complete(server, "")).headers.get("retry-after")).toBe("1");
  expect(await readStream(unread)).toBe("ok");
  session.close();
  expect(await ended).toMatchObject({ code: 0, stderr: expect.stringMatching(/"completionTokens":900,.*"length"/) });
});
