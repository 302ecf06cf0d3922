export { DraftWorker, type DraftWorkerLoad, type DraftWorkerOptions, startDraftWorker } from "./draft-worker.ts";
