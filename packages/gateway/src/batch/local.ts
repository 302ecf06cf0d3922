import { setMaxListeners } from "node:events";
import type { Chunk, RowPlace, RowResult } from "@slipstream/cluster/batches";
import { DEFAULT_TENANT, type PacedService } from "@slipstream/protocol";
import { resolveBounds } from "../exchange/bounds.ts";
import { Exchanges } from "../exchange/exchanges.ts";
import type { Logger } from "../failure.ts";
import { RequestPath } from "../path/request-path.ts";
import { type ChunkSource, feed, type TakenChunk } from "./feeder.ts";
import { type Line, linesOf } from "./input.ts";
import { Pause } from "./pause.ts";
import { type Page, planBatch } from "./plan.ts";
import { Rows } from "./rows.ts";
import { bucketName } from "./shape.ts";

export interface LocalBatch {
  /** It fixes the rows' seeds, and starts with `batch_`. */
  readonly id: string;
  readonly model: string;
  /** It has passed an `InputCheck`. */
  readonly input: Buffer;
  readonly service: PacedService;
  readonly logger: Logger;
  readonly signal: AbortSignal;
  hasResult(index: number): boolean;
  /** A throw ends the batch. */
  save(result: RowResult): void;
}

/** Plans and feeds a batch as a gateway does, with no Redis. Some rows have no result only if the service stopped. */
export async function runLocalBatch(options: LocalBatch): Promise<void> {
  const { id, model, input, service, logger, hasResult, save } = options;
  const rows = new Rows(new RequestPath(service), new Exchanges(undefined, resolveBounds({}), logger));
  const batch = { id, model, tenant: DEFAULT_TENANT };
  const ending = new AbortController();
  const signal = AbortSignal.any([options.signal, ending.signal]);
  setMaxListeners(0, signal);
  const prompts = new Map<number, Buffer>();

  async function* linesLeft(): AsyncGenerator<Line> {
    for await (const line of linesOf([input])) if (!hasResult(line.index)) yield line;
  }
  async function savePage(page: Page): Promise<void> {
    for (const [index, packed] of page.prompts) prompts.set(index, packed);
    for (const error of page.errors) save(error);
  }
  async function runRow({ index, offset, length }: RowPlace, worker: string): Promise<void> {
    const row = { index, bytes: input.subarray(offset, offset + length), prompts: prompts.get(index) };
    const result = await rows.answer(batch, row, worker, signal);
    if (result !== undefined) save(result);
    prompts.delete(index);
    if (result === undefined || prompts.size === 0) ending.abort();
  }

  const chunks = await planBatch(rows, { batch, lines: linesLeft(), signal, save: savePage });
  const failures: unknown[] = [];
  const source = sourceOf(chunks, async (chunk, worker, ended) => {
    const endings = chunk.rows.map((row) => runRow(row, worker).then(() => ended(row)));
    await Promise.all(endings).catch((error: unknown) => ending.abort(failures.push(error)));
  });
  if (chunks.length > 0) await feed({ source, signal, pause: new Pause(), workers: () => service.capacity(model) });
  if (failures.length > 0) throw failures[0];
}

type RunChunk = (chunk: Chunk, ...rest: Parameters<TakenChunk["run"]>) => Promise<void>;

function sourceOf(chunks: readonly Chunk[], run: RunChunk): ChunkSource {
  /** By bucket, with the next chunk last. */
  const queues = new Map<string, Chunk[]>(chunks.map(({ bucket }) => [bucketName(bucket), []]));
  for (const chunk of chunks.toReversed()) queues.get(bucketName(chunk.bucket))?.push(chunk);
  return {
    heads: async () =>
      [...queues.values()].flatMap((queue) => queue.slice(-1)).map(({ bucket, rank }) => ({ bucket, turn: rank })),
    async take(bucket) {
      const chunk = queues.get(bucketName(bucket))?.pop();
      return chunk && { rows: chunk.rows, run: (worker, ended) => run(chunk, worker, ended) };
    },
  };
}
