import { buildAddons, isBuilt } from "@slipstream/kernels/build";

/** Installing builds the addon, unless the package manager runs no scripts. Then the first run does. */
export async function ensureAddon(): Promise<void> {
  if (isBuilt("cpu")) return;
  process.stderr.write("The native addon is not built yet. Building it now, which is done once.\n");
  await buildAddons();
}
