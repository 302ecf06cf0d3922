import { Child, type LocalServer, NATS, REDIS, type ServerRecipe, startServer } from "@slipstream/cluster/local";
import { type Role, type RoleOptions, startRole } from "./role.ts";

/** For a client or worker in the script's own process. */
export const logger = { info() {}, warn: (_fields: object, message: string) => console.warn(message) };

/** Real servers, and the roles that use them. Should a script fail before `stop`, they end with it. */
export class Rig {
  readonly #servers: Child[] = [];
  readonly #users: Child[] = [];
  readonly #env: NodeJS.ProcessEnv;

  constructor(env: NodeJS.ProcessEnv = { SLIPSTREAM_DRAIN_TIMEOUT: "0" }) {
    this.#env = { ...env };
  }

  addNats(): Promise<LocalServer> {
    return this.#addServer(NATS, "SLIPSTREAM_NATS");
  }

  addRedis(recipe = REDIS): Promise<LocalServer> {
    return this.#addServer(recipe, "SLIPSTREAM_REDIS");
  }

  /** A `slipstream` command, which is told of the servers added so far. */
  async addRole(args: readonly string[], options: RoleOptions = {}): Promise<Role> {
    const role = await startRole(args, { ...options, env: { ...this.#env, ...options.env } });
    this.#users.push(role.child);
    return role;
  }

  /** This same script in a second process, with the argument "workers" and the servers in its environment. */
  addSimulatedWorkers(): Child {
    const args = [...process.execArgv, process.argv[1] as string, "workers"];
    const env = { ...process.env, ...this.#env };
    const child = new Child({ command: process.execPath, args, env, onLine: (line) => console.error(line) });
    this.#users.push(child);
    return child;
  }

  async stop(): Promise<void> {
    for (const children of [this.#users, this.#servers]) await Promise.all(children.map((child) => child.stop()));
  }

  async #addServer(recipe: ServerRecipe, variable: string): Promise<LocalServer> {
    const server = await startServer(recipe);
    this.#servers.push(server.child);
    this.#env[variable] = server.url;
    return server;
  }
}
