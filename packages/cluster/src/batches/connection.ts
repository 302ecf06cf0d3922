import { SlipstreamError } from "@slipstream/protocol";
import { Redis, type RedisOptions } from "ioredis";
import { RETRY_MS } from "../bus/connection.ts";
import { parseRedisUrl } from "../placement/connection.ts";
import { GroupCommit } from "./group-commit.ts";
import { type Outcome, SCRIPTS, type Script } from "./layout.ts";

const SILENCE_MS = 30_000;
const FSYNC_TIMEOUT_MS = 10_000;

/** A command waits for one try at connecting, and is never sent twice. Callers decide what to repeat. */
const OPTIONS = {
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  socketTimeout: SILENCE_MS,
  disconnectTimeout: 0,
  retryStrategy: () => RETRY_MS,
} satisfies RedisOptions;

type Argument = string | number | Buffer;

/** A connection for durable data. Every failure of Redis comes out of it as `unavailable`. */
export class DataConnection {
  readonly redis: Redis;
  readonly #url: string;
  /** Known from the last `checkDurable`. */
  #hasWaitAof = false;
  #isClosed = false;
  /** Redis answers nothing else on a connection while WAITAOF waits there, so that has one of its own. */
  #blocking: DataConnection | undefined;
  readonly #durableWrites = new GroupCommit(() => this.#awaitFsync());

  constructor(url: string) {
    this.#url = url;
    // Each command reports its own failure.
    this.redis = new Redis({ ...parseRedisUrl(url).options, ...OPTIONS }).on("error", () => {});
    for (const { name, lua } of SCRIPTS) this.redis.defineCommand(name, { lua, numberOfKeys: 0 });
  }

  async use<Reply>(work: (redis: Redis) => Promise<Reply>): Promise<Reply> {
    try {
      return await work(this.redis);
    } catch (cause) {
      if (cause instanceof SlipstreamError) throw cause;
      const { name, message } = cause as Error;
      const problem = name === "MaxRetriesPerRequestError" ? "Redis cannot be reached" : `Redis failed: ${message}`;
      const isFull = message.includes("OOM command");
      throw unavailable(isFull ? "Redis is full: delete files or batches, or raise its maxmemory" : problem);
    }
  }

  run(script: Script, args: readonly Argument[]): Promise<Outcome> {
    // `defineCommand` added a method for each script.
    const commands = this.redis as unknown as Record<Script, (args: readonly Argument[]) => Promise<Outcome>>;
    return this.use(() => commands[script](args));
  }

  /** Resolves once the script's writes, and all before them, are on disk. */
  runDurably(script: Script, args: readonly Argument[]): Promise<Outcome> {
    // An ended connection refuses the script, where a new one would keep the process alive.
    if (!this.#hasWaitAof || this.#isClosed) return this.run(script, args);
    const blocking = this.#openBlocking();
    return this.#durableWrites.add(() => blocking.run(script, args));
  }

  /** Throws, with the setting to change, unless Redis keeps what it is given and can say when that is on disk. */
  async checkDurable(): Promise<void> {
    const [info, [waitAof]] = await this.use((redis) =>
      Promise.all([redis.info(), redis.command("INFO", "waitaof") as Promise<unknown[]>]),
    );
    const field = (name: string) => new RegExp(`^${name}:(\\S+)`, "m").exec(info)?.[1];
    const policy = field("maxmemory_policy");
    if (policy !== "noeviction") throw unfit(`evicts keys (${policy})`, "maxmemory-policy noeviction");
    if (field("aof_enabled") !== "1") throw unfit("does not log its writes to disk", "appendonly yes");
    this.#hasWaitAof = Boolean(waitAof);
    if (this.#hasWaitAof) return;
    const [, fsync] = (await this.use((redis) => redis.config("GET", "appendfsync"))) as string[];
    if (fsync === "always") return;
    throw unfit("cannot say when a write is on disk", "appendfsync always, or use Redis 7.2 or later");
  }

  close(): void {
    this.#isClosed = true;
    this.redis.disconnect();
    this.#blocking?.close();
  }

  #openBlocking(): DataConnection {
    this.#blocking ??= new DataConnection(this.#url);
    return this.#blocking;
  }

  async #awaitFsync(): Promise<void> {
    const [synced] = (await this.#openBlocking().use((redis) =>
      redis.call("WAITAOF", 1, 0, FSYNC_TIMEOUT_MS),
    )) as number[];
    if (synced !== 1) throw unfit(`wrote nothing to disk for ${FSYNC_TIMEOUT_MS / 1000} s`, "appendfsync everysec");
  }
}

function unfit(problem: string, setting: string): SlipstreamError {
  return unavailable(`batches are refused, since this Redis ${problem}; set ${setting}`);
}

function unavailable(message: string): SlipstreamError {
  return new SlipstreamError("unavailable", message);
}
