export { startWorker, type Worker, type WorkerEngine, type WorkerOptions } from "./worker.ts";
