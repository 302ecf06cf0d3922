import { execFileSync } from "node:child_process";
import { beforeAll, expect, test } from "vitest";
import { CHAT_MODEL, FREE_PORTS, type Server, start } from "../support/slipstream-process.ts";

const REQUEST = JSON.stringify({
  prompts: [{ chat: { messages: [{ role: "user", content: "What is the capital of France?" }] } }],
  parameters: { temperature: 0 },
});

let serve: Server;
beforeAll(async () => {
  serve = await start(["serve", CHAT_MODEL, ...FREE_PORTS]);
});

function grpcurl(method: string, ...flags: string[]): string {
  return execFileSync("grpcurl", ["-plaintext", ...flags, serve.grpcAddress, method], { encoding: "utf8" });
}

test("grpcurl finds the services by reflection", () => {
  expect(grpcurl("list")).toContain("slipstream.v1.InferenceService");
  expect(JSON.parse(grpcurl("grpc.health.v1.Health/Check"))).toEqual({ status: "SERVING" });
});

test("grpcurl gets a sensible answer, whole or streamed", () => {
  const { text } = JSON.parse(grpcurl("slipstream.v1.InferenceService/Generate", "-d", REQUEST)).choices[0];
  expect(text).toContain("Paris");
  const stream = grpcurl("slipstream.v1.InferenceService/GenerateStream", "-d", REQUEST);
  const messages = JSON.parse(`[${stream.replaceAll("}\n{", "},{")}]`);
  expect(messages.map(({ choices }) => choices?.[0]?.text ?? "").join("")).toBe(text);
});
