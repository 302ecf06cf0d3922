import { Command } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import { readFlagsFromEnvironment } from "./flags/environment.ts";
import { examples } from "./output.ts";

/** A command's file imports other packages only inside its action, so each command loads only what it runs. */
export function buildProgram(): Command {
  const program = new Command("slipstream")
    .description(manifest.description)
    .version(manifest.version)
    .hook("preSubcommand", (_program, command) => readFlagsFromEnvironment(command))
    .addHelpText("after", examples("serve", 'chat "Why is the sky blue?"', "serve --help"))
    .addHelpText("afterAll", "\nEvery flag also reads SLIPSTREAM_<FLAG>: --grpc-port is SLIPSTREAM_GRPC_PORT.");
  const commands: Command[] = [];
  for (const command of commands) program.addCommand(command);
  return program;
}
