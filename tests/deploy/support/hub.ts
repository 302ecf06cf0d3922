import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { MockHub } from "@slipstream/model/testing";
import { afterAll } from "vitest";
import { tinyModel } from "../../support/reference.ts";

export { MOCK_MODEL } from "@slipstream/model/testing";

/** A stream this long lasts until its test ends it. */
export const CONTEXT_TOKENS = 2 ** 18;

/** A hub on loopback with one tiny chat model, until the test file ends. */
export async function startHub(): Promise<{ hub: MockHub; endpoint: string }> {
  const { path } = tinyModel("llama");
  const hub = new MockHub();
  for (const name of readdirSync(path)) hub.files[name] = readFileSync(join(path, name));
  const config = { ...JSON.parse(hub.files["config.json"]), max_position_embeddings: CONTEXT_TOKENS };
  hub.files["config.json"] = Buffer.from(JSON.stringify(config));
  afterAll(() => hub.close());
  return { hub, endpoint: await hub.listen() };
}
