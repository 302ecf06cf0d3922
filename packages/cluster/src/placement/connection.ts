import { once } from "node:events";
import { isIP } from "node:net";
import { SlipstreamError } from "@slipstream/protocol";
import { Redis, type RedisOptions } from "ioredis";
import { type BrokerKind, parseBrokerUrl } from "../broker-url.ts";
import { RETRY_MS } from "../bus/connection.ts";
import type { Logger } from "../logger.ts";

const REDIS_URL: BrokerKind = {
  flag: "--redis",
  plainScheme: "redis",
  tlsScheme: "rediss",
  path: /^\/?\d*$/,
  files: [],
};
const SILENCE_MS = 2000;

/** By default the client queues commands while offline, resends them, and never notices a server that hangs. */
const IMPATIENCE = {
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  connectTimeout: SILENCE_MS,
  socketTimeout: SILENCE_MS,
  disconnectTimeout: 0,
  retryStrategy: () => RETRY_MS,
} satisfies RedisOptions;

export interface RedisServer {
  /** Free of credentials, and so fit for a log. */
  readonly address: string;
  readonly options: Pick<RedisOptions, "host" | "port" | "username" | "password" | "db" | "tls">;
}

export function parseRedisUrl(text: string): RedisServer {
  const { address, hostname: host, port = 6379, user, password, path, tls } = parseBrokerUrl(text, REDIS_URL);
  const named = tls && { ...tls, servername: isIP(host) ? undefined : host };
  return { address, options: { host, port, username: user, password, db: Number(path), tls: named } };
}

/** A connection for hints. A command is answered soon or not at all, and trouble is logged once and never thrown. */
export class HintConnection<Script extends string> {
  readonly #redis: Redis;
  readonly #address: string;
  readonly #logger: Logger;
  #troubled = false;

  constructor(url: string, scripts: Readonly<Record<Script, string>>, logger: Logger) {
    const { address, options } = parseRedisUrl(url);
    this.#redis = new Redis({ ...options, ...IMPATIENCE, lazyConnect: true });
    this.#address = address;
    this.#logger = logger;
    for (const [name, lua] of Object.entries<string>(scripts)) this.#redis.defineCommand(name, { lua });
  }

  get ready(): boolean {
    return this.#redis.status === "ready";
  }

  /** Throws only if the server refuses the credentials. One that is not there yet is tried again in the background. */
  async open(): Promise<void> {
    const first = once(this.#redis, "ready").catch((error: Error) => error);
    const attempt = this.#redis.connect().catch((error: Error) => error);
    const outcome = await Promise.race([first, attempt]);
    this.#redis.on("error", (error) => this.#report(error)).on("ready", () => this.#recover());
    if (!(outcome instanceof Error)) return;
    if (!/^(WRONGPASS|NOAUTH)/.test(outcome.message)) return this.#report(outcome);
    this.close();
    throw new SlipstreamError("unauthenticated", `Redis at ${this.#address} refused the credentials in --redis`);
  }

  /** Resolves to nothing if the script did not run, or may not have. */
  async run(script: Script, keys: readonly string[], ...args: (string | number)[]): Promise<unknown> {
    if (!this.ready) return undefined;
    // `defineCommand` added a method for each script, which sends its text once a connection and its hash after that.
    const commands = this.#redis as unknown as Record<Script, (...args: unknown[]) => Promise<unknown>>;
    try {
      const reply = await commands[script](keys.length, ...keys, ...args);
      this.#recover();
      return reply;
    } catch (error) {
      this.#report(error as Error);
      return undefined;
    }
  }

  close(): void {
    // The commands that this cuts off are no news.
    this.#troubled = true;
    this.#redis.disconnect();
  }

  #report({ message }: Error): void {
    if (this.#troubled) return;
    this.#troubled = true;
    this.#logger.warn({ redis: this.#address }, `no placement by cache until Redis works: ${message}`);
  }

  #recover(): void {
    if (this.#troubled) this.#logger.info({ redis: this.#address }, "Redis works again");
    this.#troubled = false;
  }
}
