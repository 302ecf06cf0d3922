export { parseRedisUrl } from "../placement/connection.ts";
export type { InputFacts } from "./files.ts";
export type {
  BatchOrder,
  BatchStatus,
  Bucket,
  Chunk,
  Head,
  RowPlace,
  RowResult,
  StoredBatch,
  StoredFile,
} from "./records.ts";
export { BatchStore, type StoreOptions } from "./store.ts";
export type { BatchWork, StoredRow } from "./work.ts";
