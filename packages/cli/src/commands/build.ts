import type { Command } from "commander";
import { Subcommand } from "../flags/environment.ts";
import { examples } from "../output.ts";

export function buildCommand(): Command {
  return new Subcommand("build")
    .description("compile the native addon: for the CPU, and for CUDA where there are a GPU and nvcc")
    .addHelpText("after", examples("build"))
    .action(async () => {
      const { buildAddons } = await import("@slipstream/kernels/build");
      await buildAddons();
    });
}
