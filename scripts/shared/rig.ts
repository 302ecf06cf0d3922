import { type Child, NATS, REDIS, startServer } from "@slipstream/cluster/local";
import { FREE_PORTS, type Role, type RoleOptions, startRole } from "./role.ts";

/** Real brokers, and the roles that a benchmark adds to them. */
export interface Rig {
  readonly natsUrl: string;
  readonly natsPid: number | undefined;
  gateway(flags?: readonly string[], options?: RoleOptions): Promise<Role & { readonly grpcUrl: string }>;
  worker(flags: readonly string[], options?: RoleOptions): Promise<Role>;
  stop(): Promise<void>;
}

export async function startRig(): Promise<Rig> {
  const [nats, redis] = await Promise.all([startServer(NATS), startServer(REDIS)]);
  const roles: Child[] = [];
  async function add(args: readonly string[], options: RoleOptions = {}): Promise<Role> {
    const env = { ...options.env, SLIPSTREAM_NATS: nats.url, SLIPSTREAM_REDIS: redis.url };
    const role = await startRole([...args, "--drain-timeout", "0"], { ...options, env });
    roles.push(role.child);
    return role;
  }
  return {
    natsUrl: nats.url,
    natsPid: nats.child.pid,
    async gateway(flags = [], options = {}) {
      const role = await add(["gateway", ...FREE_PORTS, ...flags], options);
      return { ...role, grpcUrl: `http://${/^ {2}gRPC +(\S+)/m.exec(role.lines.join("\n"))?.[1]}` };
    },
    worker: (flags, options) => add(["worker", "--port", "0", ...flags], options),
    async stop() {
      await Promise.all(roles.map((child) => child.stop()));
      await Promise.all([nats.child.stop(), redis.child.stop()]);
    },
  };
}

/** The sum of a role's samples of one metric. */
export async function scrape({ url }: Role, name: string): Promise<number> {
  const text = await (await fetch(`${url}/metrics`, { headers: { connection: "close" } })).text();
  const samples = [...text.matchAll(new RegExp(`^${name}(?:\\{.*\\})? (\\S+)$`, "gm"))];
  return samples.reduce((sum, [, value]) => sum + Number(value), 0);
}

export async function untilServing({ url }: Role, headers = {}): Promise<void> {
  while (!(await (await fetch(`${url}/v1/models`, { headers })).text()).includes('"id"')) {
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}
