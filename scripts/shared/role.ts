import { fileURLToPath } from "node:url";
import { Child } from "@slipstream/cluster/local";
import { clientOf, samplesOf } from "./api-client.ts";
import { until } from "./until.ts";

export const COMMAND = fileURLToPath(new URL("../../dist/slipstream.js", import.meta.url));
const KEPT_LINES = 20;
const FREE_PORTS = { SLIPSTREAM_PORT: "0", SLIPSTREAM_GRPC_PORT: "0" };

export interface Role {
  readonly child: Child;
  /** Of its HTTP port. */
  readonly url: string;
  /** The last lines that it wrote. */
  readonly lines: readonly string[];
}

export interface RoleOptions {
  readonly env?: NodeJS.ProcessEnv;
  /** A command that runs it, such as `taskset`. */
  readonly wrapper?: readonly string[];
}

/** Runs the built `slipstream` on free ports. Resolves when it prints its address, which it does once it can answer. */
export function startRole(args: readonly string[], { env, wrapper = [] }: RoleOptions = {}): Promise<Role> {
  const [command = "", ...rest] = [...wrapper, process.execPath, COMMAND, ...args];
  const lines: string[] = [];
  return new Promise((resolve, reject) => {
    const child: Child = new Child({
      command,
      args: rest,
      env: { ...process.env, ...FREE_PORTS, ...env },
      onLine(line) {
        if (lines.push(line) > KEPT_LINES) lines.shift();
        const url = /^ {2}HTTP +(\S+)/.exec(line)?.[1];
        if (url) resolve({ child, url, lines });
      },
    });
    void child.ended.then((how) => reject(new Error(`slipstream ${args[0]} ended ${how}: ${lines.join("\n")}`)));
  });
}

/** Of a role that serves the API. It is printed with the HTTP address. */
export function grpcAddressOf({ lines }: Role): string {
  return /^ {2}gRPC +(\S+)/m.exec(lines.join("\n"))?.[1] ?? "";
}

/** The sum of a role's samples of one metric. */
export async function scrape({ url }: Role, name: string): Promise<number> {
  return (await samplesOf(url, name)).reduce((sum, sample) => sum + sample, 0);
}

/** Resolves once a gateway has heard from a worker. */
export function untilServing({ url }: Role, apiKey?: string): Promise<void> {
  return until("a model", async () => (await clientOf(url, apiKey).models.list()).data.length > 0);
}
