import { parseRedisUrl } from "@slipstream/cluster";
import { Redis } from "ioredis";

/** One command, on a connection of its own. */
export async function redisCommand<Reply = string>(url: string, name: string, ...args: string[]): Promise<Reply> {
  const redis = new Redis(parseRedisUrl(url).options);
  try {
    return (await redis.call(name, args)) as Reply;
  } finally {
    redis.disconnect();
  }
}
