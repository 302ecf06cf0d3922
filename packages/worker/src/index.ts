export { useDraftWorkers } from "./draft-workers.ts";
export { startWorker, type Worker } from "./worker.ts";
