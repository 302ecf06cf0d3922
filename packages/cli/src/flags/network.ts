import type { Routing } from "@slipstream/cluster";
import { type Command, Option } from "commander";
import { decimal, nonEmpty, port } from "./parsers.ts";

export const DEFAULT_HOST = "127.0.0.1";
export const DEFAULT_GRPC_PORT = 50_051;
const DEFAULT_PORT = 8000;
/** Kubernetes kills a process 30 s after SIGTERM. */
const DEFAULT_DRAIN_SECONDS = 25;

/** What every long-running role takes. */
export interface RoleFlags {
  readonly host: string;
  readonly port: number;
  readonly logLevel: string;
}

/** What a role that takes clients' requests adds. */
export interface ApiFlags extends RoleFlags {
  readonly grpcPort: number;
  readonly apiKey?: readonly string[];
  /** False with --no-auth. */
  readonly auth: boolean;
}

export interface NatsFlags {
  readonly nats: string;
}

export interface RedisFlags {
  readonly redis?: string;
}

export interface RoutingFlags {
  readonly routing: Routing;
}

export interface DrainFlags {
  /** In seconds. */
  readonly drainTimeout: number;
}

export function addRoleFlags(command: Command, portPurpose: string): Command {
  return command
    .optionsGroup("Server:")
    .addOption(
      new Option("--log-level <level>", "the least that is logged")
        .choices(["debug", "info", "warn", "error", "silent"])
        .default("info"),
    )
    .option("--host <address>", "where to listen", nonEmpty, DEFAULT_HOST)
    .option("--port <port>", `${portPurpose}; 0 takes a free port`, port, DEFAULT_PORT);
}

export function addApiFlags(command: Command): Command {
  return addRoleFlags(command, "for HTTP")
    .option("--grpc-port <port>", "for gRPC; 0 takes a free port", port, DEFAULT_GRPC_PORT)
    .option("--api-key <key>", "a key that clients must send; may be repeated", (key, keys: string[] = []) => [
      ...keys,
      nonEmpty(key).trim(),
    ])
    .addOption(new Option("--no-auth", "let anyone in, even on an address other than loopback").conflicts("apiKey"));
}

export function natsFlag(): Option {
  return new Option("--nats <url>", "the NATS server, as nats://[USER:PASSWORD@]HOST[:PORT], or tls://").default(
    `nats://${DEFAULT_HOST}:4222`,
  );
}

export function redisFlag(): Option {
  const description = "Redis, for placement by cache, as redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss://";
  return new Option("--redis <url>", description).argParser(nonEmpty);
}

export function routingFlag(): Option {
  return new Option("--routing <policy>", "how a worker is chosen").choices(["cache", "round-robin"]).default("cache");
}

export function drainTimeoutFlag(): Option {
  return new Option("--drain-timeout <seconds>", "how long open streams may go on after SIGTERM")
    .argParser(decimal(0, 86_400))
    .default(DEFAULT_DRAIN_SECONDS);
}
