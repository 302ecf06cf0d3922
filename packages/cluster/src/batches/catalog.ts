import { randomBytes } from "node:crypto";
import { SlipstreamError } from "@slipstream/protocol";
import type { DataConnection } from "./connection.ts";
import { type Outcome, PREFIX } from "./layout.ts";
import { FORMAT } from "./records.ts";

/** What bounds one tenant's data. */
export interface Allowance {
  readonly quotaBytes: number;
  /** How long a batch is kept after it ends, and an input after its upload or its last batch. */
  readonly retentionMs: number;
}

export const MAX_RECORDS = 10_000;
export const MAX_UNFINISHED_BATCHES = 100;

const ID = /^(file-|batch_)[0-9a-f]{32}(-output|-error)?$/;

type Kind = "file" | "batch";
type Fields = Record<string, string>;

/** Ids sort by age, so a page of a list can start after one that has been deleted. */
export function newId(prefix: "file-" | "batch_"): string {
  return prefix + Date.now().toString(16).padStart(12, "0") + randomBytes(10).toString("hex");
}

/** Finds the records of one kind. Another tenant's are as absent as those that never were. */
export class Catalog<Item> {
  readonly #connection: DataConnection;
  readonly #kind: Kind;
  readonly #parse: (id: string, fields: Fields) => Item;

  constructor(connection: DataConnection, kind: Kind, parse: (id: string, fields: Fields) => Item) {
    this.#connection = connection;
    this.#kind = kind;
    this.#parse = parse;
  }

  async get(tenant: string, id: string): Promise<Item> {
    const fields = ID.test(id) ? await this.#read(id) : {};
    if (fields.tenant !== tenant || isHidden(fields)) throw this.notFound(id);
    if (Number(fields.format) === FORMAT) return this.#parse(id, fields);
    const problem = `${id} is stored in format ${fields.format}, and this version reads format ${FORMAT}; upgrade it`;
    throw new SlipstreamError("unavailable", problem);
  }

  /** Newest first. */
  async list(tenant: string): Promise<Item[]> {
    const ids = await this.#connection.use((redis) => redis.smembers(`${PREFIX}tenant:${tenant}:${this.#kind}`));
    return this.find(ids.sort().reverse());
  }

  /** Of any tenant. Leaves out those that are gone, and those in another format, which other gateways look after. */
  async find(ids: readonly string[]): Promise<Item[]> {
    const records = await Promise.all(ids.map(async (id) => ({ id, fields: await this.#read(id) })));
    const usable = records.filter(({ fields }) => Number(fields.format) === FORMAT && !isHidden(fields));
    return usable.map(({ id, fields }) => this.#parse(id, fields));
  }

  notFound(id: string): SlipstreamError {
    return new SlipstreamError("not_found", `there is no ${this.#kind} ${JSON.stringify(id.slice(0, 64))}`);
  }

  #read(id: string): Promise<Fields> {
    return this.#connection.use((redis) => redis.hgetall(`${PREFIX}${this.#kind}:${id}`));
  }
}

function isHidden({ state = "ready" }: Fields): boolean {
  return state !== "ready";
}

/** Throws unless a script that adds to a tenant's data was let through. `gone` is what it means that it found none. */
export function checkAdded(outcome: Outcome, { quotaBytes }: Allowance, gone: () => SlipstreamError): void {
  if (outcome === "ok") return;
  if (outcome === "gone") throw gone();
  const messages = {
    "over-quota": `the storage quota of ${quotaBytes} bytes would be exceeded; delete files or batches`,
    "too-many": `${MAX_RECORDS} files and batches are stored, which is the limit; delete some`,
    "too-many-unfinished": `${MAX_UNFINISHED_BATCHES} batches are unfinished, which is the limit`,
  };
  throw new SlipstreamError("overloaded", messages[outcome]);
}
