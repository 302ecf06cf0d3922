/** KServe's tensors as plain values, written apart from the server's own code so that each checks the other. */
import { ModelInferRequest, type ModelInferResponse } from "@slipstream/protocol/gen/inference/kserve";

export function inferRequest(
  tensors: Record<string, string | boolean>,
  fields: Partial<ModelInferRequest> = {},
): ModelInferRequest {
  const entries = Object.entries(tensors);
  return ModelInferRequest.create({
    inputs: entries.map(([name, value]) => ({
      name,
      datatype: typeof value === "string" ? "BYTES" : "BOOL",
      shape: [1n],
    })),
    rawInputContents: entries.map(([, value]) => {
      if (typeof value === "boolean") return Buffer.of(Number(value));
      const raw = Buffer.from(`....${value}`);
      raw.writeUInt32LE(raw.length - 4);
      return raw;
    }),
    ...fields,
  });
}

export function outputsOf({ outputs, rawOutputContents }: ModelInferResponse): Record<string, (string | number)[]> {
  const entries = outputs.map(({ name, datatype, shape }, index) => {
    const raw = Buffer.from(rawOutputContents[index] ?? []);
    let offset = 0;
    const read = () => {
      const word = datatype === "FP32" ? raw.readFloatLE(offset) : raw.readUInt32LE(offset);
      offset += 4;
      if (datatype !== "BYTES") return word;
      offset += word;
      return raw.toString("utf8", offset - word, offset);
    };
    return [name, Array.from({ length: Number(shape[0]) }, read)];
  });
  return Object.fromEntries(entries);
}
