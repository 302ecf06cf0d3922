import type { Command } from "commander";
import { addEngineFlags, type EngineFlags, MODEL_ARGUMENT } from "../flags/engine.ts";
import { Subcommand } from "../flags/environment.ts";
import { type ApiFlags, addApiFlags, type RoutingFlags, routingFlag } from "../flags/network.ts";
import { integer } from "../flags/parsers.ts";
import { examples } from "../output.ts";
import { checkApiFlags } from "../serving/listen.ts";

export interface ClusterFlags extends ApiFlags, RoutingFlags, EngineFlags {
  readonly workers: number;
}

export function clusterCommand(): Command {
  const command = new Subcommand("cluster").option("--workers <n>", "worker processes", integer(1, 256), 2);
  return addEngineFlags(addApiFlags(command.addOption(routingFlag())))
    .description("run a whole cluster on this machine: NATS, Redis, a gateway and workers")
    .argument("<model>", MODEL_ARGUMENT)
    .addHelpText("after", examples("cluster HuggingFaceTB/SmolLM2-135M-Instruct --workers 2"))
    .action(async (model: string, flags: ClusterFlags) => {
      await checkApiFlags(flags);
      const { runCluster } = await import("./cluster/run.ts");
      await runCluster(model, flags);
    });
}
