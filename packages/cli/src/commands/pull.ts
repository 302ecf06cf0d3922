import type { Command } from "commander";
import { MODEL_ARGUMENT, revisionFlag } from "../flags/engine.ts";
import { Subcommand } from "../flags/environment.ts";
import { examples, print } from "../output.ts";

export function pullCommand(): Command {
  return new Subcommand("pull")
    .description("download a model into the Hugging Face cache, and print its folder")
    .argument("<model>", MODEL_ARGUMENT)
    .addOption(revisionFlag())
    .addHelpText(
      "after",
      examples("pull HuggingFaceTB/SmolLM2-135M-Instruct", "pull openai-community/gpt2 --revision main"),
    )
    .action(async (model: string, { revision }: { revision?: string }) => {
      const { fetchModel } = await import("../fetch-model.ts");
      print((await fetchModel(model, { revision, weights: true })).path);
    });
}
