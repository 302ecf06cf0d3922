import { fileURLToPath } from "node:url";
import { readTextFiles, resolveModel } from "@slipstream/model";
import { scratchFolder, writeFolder } from "./folders.ts";

export const CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
export const TINY_MODEL = fileURLToPath(new URL("../../tests/fixtures/models/llama", import.meta.url));

const LETTERS = [..."abcdefghijklmnopqrstuvwxyz"];
/** A space, as byte-level BPE spells it, and the letters. */
export const FIRST_STEMS = ["Ġ", ...LETTERS];

export async function textFilesOf(model: string): ReturnType<typeof readTextFiles> {
  return readTextFiles(await resolveModel(model, { weights: false }));
}

/** A folder for `--random-weights`: the model's text files, with these keys changed in its config. */
export async function reshaped(model: string, keys: object): Promise<string> {
  const files = await textFilesOf(model);
  const config = JSON.stringify({ ...JSON.parse(files["config.json"] as string), ...keys });
  return writeFolder(scratchFolder(), { ...files, "config.json": config });
}

/** Byte-pair encoding of any size. After `firstTokens`, which hold the stems, each token is an earlier one and a letter. */
export function generatedBpe(firstTokens: readonly string[], size: number): object {
  const stems = [...FIRST_STEMS];
  const merges = Array.from({ length: size - firstTokens.length }, (_, index) => {
    const merge = [stems[Math.floor(index / LETTERS.length)], LETTERS[index % LETTERS.length]];
    stems.push(merge.join(""));
    return merge;
  });
  const tokens = [...firstTokens, ...stems.slice(FIRST_STEMS.length)];
  return { type: "BPE", vocab: Object.fromEntries(tokens.map((token, id) => [token, id])), merges };
}
