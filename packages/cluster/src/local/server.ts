import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SlipstreamError } from "@slipstream/protocol";
import { Child } from "./child.ts";
import { requireProgram } from "./install.ts";
import type { ServerRecipe, ServerSettings } from "./recipes.ts";

const START_TIMEOUT_MS = 30_000;

export interface LocalServer {
  /** Holds the password. */
  readonly url: string;
  readonly settings: ServerSettings;
  readonly child: Child;
}

/** A free loopback port and a random password. */
export async function freshSettings(): Promise<ServerSettings> {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return { port, password: randomBytes(24).toString("hex") };
}

/** Resolves once the server accepts connections. With an earlier server's settings, it takes that one's place. */
export async function startServer(recipe: ServerRecipe, chosen?: ServerSettings): Promise<LocalServer> {
  const command = requireProgram(recipe);
  const settings = chosen ?? (await freshSettings());
  const folder = await mkdtemp(join(tmpdir(), "slipstream-"));
  try {
    const configPath = join(folder, `${recipe.command}.conf`);
    await writeFile(configPath, recipe.configFile(settings), { mode: 0o600 });
    return { url: recipe.url(settings), settings, child: await runUntilReady(recipe, command, configPath) };
  } finally {
    await rm(folder, { recursive: true });
  }
}

async function runUntilReady(recipe: ServerRecipe, command: string, configPath: string): Promise<Child> {
  let lastLine = "";
  let markReady = () => {};
  const ready = new Promise<void>((resolve) => {
    markReady = resolve;
  });
  const onLine = (line: string) => {
    lastLine = line;
    if (recipe.readyLine.test(line)) markReady();
  };
  const child = new Child({ command, args: recipe.args(configPath), env: { ...process.env, ...recipe.env }, onLine });
  const problem = await Promise.race([
    ready,
    child.ended.then((how) => `ended ${how}`),
    sleep(START_TIMEOUT_MS, "did not start in time", { ref: false }),
  ]);
  if (!problem) return child;
  await child.stop();
  throw new SlipstreamError("unavailable", `${recipe.command} ${problem}: ${lastLine}`);
}
