// Streams an answer. It needs @grpc/grpc-js and @grpc/proto-loader: npx tsx examples/grpc/generate.ts [ADDRESS]
import { fileURLToPath } from "node:url";
import { credentials, Metadata, makeClientConstructor, type ServiceDefinition } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

const proto = new URL("../../packages/protocol/proto/slipstream/v1/inference.proto", import.meta.url);
const service = loadSync(fileURLToPath(proto), { defaults: true })["slipstream.v1.InferenceService"];
const InferenceService = makeClientConstructor(service as ServiceDefinition, "InferenceService");
const client = new InferenceService(process.argv[2] ?? "localhost:50051", credentials.createInsecure());

const metadata = new Metadata();
metadata.set("authorization", `Bearer ${process.env.SLIPSTREAM_API_KEY ?? ""}`);
const request = {
  prompts: [{ chat: { messages: [{ role: "user", content: "What is the capital of France?" }] } }],
  parameters: { maxTokens: 64, temperature: 0 },
};
for await (const { choices } of client.GenerateStream?.(request, metadata) ?? []) {
  for (const { text } of choices) process.stdout.write(text);
}
console.log();
client.close();
