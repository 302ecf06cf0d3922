import type { Command } from "commander";
import { Subcommand } from "../flags/environment.ts";
import { type ApiFlags, addApiFlags, type NatsFlags, natsFlag } from "../flags/network.ts";
import { examples } from "../output.ts";
import { checkApiFlags } from "../serving/listen.ts";

export function gatewayCommand(): Command {
  return addApiFlags(new Subcommand("gateway"))
    .description("take requests for a cluster, and send them to its workers over NATS")
    .addOption(natsFlag())
    .addHelpText("after", examples("gateway", 'gateway --nats nats://broker:4222 --host 0.0.0.0 --api-key "$KEY"'))
    .action(gateway);
}

async function gateway(flags: ApiFlags & NatsFlags): Promise<void> {
  await checkApiFlags(flags);
  const { connectCluster } = await import("@slipstream/cluster");
  const { createLogger } = await import("../logger.ts");
  const { serveApi } = await import("../serving/serve-api.ts");
  const logger = createLogger(flags.logLevel);
  const service = await connectCluster({ natsUrl: flags.nats, logger });
  try {
    await serveApi({ service, flags, logger });
  } finally {
    await service.close();
  }
}
