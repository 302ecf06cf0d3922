import { Command } from "commander";
import manifest from "../../../package.json" with { type: "json" };
import { batchCommand } from "./commands/batch.ts";
import { buildCommand } from "./commands/build.ts";
import { chatCommand } from "./commands/chat.ts";
import { clusterCommand } from "./commands/cluster.ts";
import { draftWorkerCommand } from "./commands/draft-worker.ts";
import { gatewayCommand } from "./commands/gateway.ts";
import { loadCommand } from "./commands/load.ts";
import { packCommand } from "./commands/pack.ts";
import { profileCommand } from "./commands/profile.ts";
import { pullCommand } from "./commands/pull.ts";
import { serveCommand } from "./commands/serve.ts";
import { workerCommand } from "./commands/worker.ts";
import { examples } from "./output.ts";

/** A command's file imports other packages only inside its action, so each command loads only what it runs. */
const COMMANDS = [
  serveCommand,
  chatCommand,
  batchCommand,
  pullCommand,
  packCommand,
  clusterCommand,
  gatewayCommand,
  workerCommand,
  draftWorkerCommand,
  loadCommand,
  profileCommand,
  buildCommand,
];

export function buildProgram(): Command {
  const program = new Command("slipstream")
    .description(manifest.description)
    .version(manifest.version)
    // Commander would put its "Did you mean" on a line of its own.
    .configureOutput({ outputError: (text, write) => write(`${text.trim().replaceAll("\n", " ")}\n`) })
    .addHelpText("after", examples("serve", 'chat "Why is the sky blue?"', "serve --help"))
    .addHelpText("afterAll", "\nEvery flag also reads SLIPSTREAM_<FLAG>: --grpc-port is SLIPSTREAM_GRPC_PORT.");
  for (const command of COMMANDS) program.addCommand(command().copyInheritedSettings(program));
  return program;
}
