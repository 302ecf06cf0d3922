export { DraftWorker, type DraftWorkerLoad, startDraftWorker } from "./draft-worker.ts";
