/** A grammar thread. It is bundled as dist/grammar-thread.js. Any failure but a refusal ends it. */
import { on } from "node:events";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { SlipstreamError } from "@slipstream/protocol";
import { Cursors } from "./cursors.ts";
import type { Answer, Call, Opening, Query } from "./messages.ts";

const port = parentPort as MessagePort;
const cursors = new Cursors(workerData);

async function answer(query: Query, opening: Opening | undefined): Promise<Answer> {
  try {
    if (opening) await cursors.open(query.cursor, opening);
    const startMs = performance.now();
    const masks = await cursors.masks(query);
    return { masks, spentMs: performance.now() - startMs };
  } catch (error) {
    if (!(error instanceof SlipstreamError)) throw error;
    return { refusal: { message: error.message, field: error.field } };
  }
}

for await (const [call] of on(port, "message") as AsyncIterable<[Call]>) {
  for (const cursor of call.closedCursors) cursors.close(cursor);
  for (const key of call.droppedKeys) cursors.drop(key);
  const answers: Answer[] = [];
  for (const query of call.queries) answers.push(await answer(query, call.opening));
  port.postMessage(
    answers,
    answers.flatMap((each) => ("masks" in each ? (each.masks.buffer as ArrayBuffer) : [])),
  );
}
