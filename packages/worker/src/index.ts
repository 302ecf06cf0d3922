export { type DraftWorkersOptions, useDraftWorkers } from "./draft-workers.ts";
export { startWorker, type Worker, type WorkerEngine, type WorkerOptions } from "./worker.ts";
