import { runLocalBatch } from "@slipstream/gateway/batch";
import { expect, onTestFinished, test, vi } from "vitest";
import { Rows } from "../packages/gateway/src/batch/rows.ts";
import {
  addGateway,
  addRedis,
  completedRows,
  expectWhole,
  GatedEngine,
  jsonLines,
  rowsOf,
  submit,
} from "./support/batches.ts";

vi.setConfig({ testTimeout: 180_000 });

/** 1.6 MB, in a field that changes nothing. */
const ROWS = rowsOf(80, () => ({ user: "u".repeat(20_000) }));
const seedOf = ({ sampling }) => Number(sampling.seed);

/** Keeps the last row from being planned, until the returned function is called. */
function holdPlanning() {
  let release = () => {};
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const { study } = Rows.prototype;
  const spy = vi.spyOn(Rows.prototype, "study").mockImplementation(async function (batch, row) {
    if (row.index === ROWS.length - 1) await released;
    return study.call(this, batch, row);
  });
  onTestFinished(() => spy.mockRestore());
  return release;
}

async function runAnotherBatch(client) {
  const rows = rowsOf(2).slice(1);
  await expectWhole(client, (await submit(client, rows)).id, rows);
}

test("rows of a large file run once while it is planned, and another gateway runs those that were cut short", async () => {
  const options = { redisUrl: (await addRedis()).url, lockMs: 600 };
  const release = holdPlanning();
  const engine = new GatedEngine().hold((request) => seedOf(request) === 0);
  const first = await addGateway(engine, options);
  const { id } = await submit(first.client, ROWS);
  await expect.poll(() => completedRows(first.client, id)).toBeGreaterThan(0);
  await expect.poll(() => engine.held.size).toBe(1);
  expect((await first.client.batches.retrieve(id)).status).toBe("validating");
  release();
  await expect.poll(() => completedRows(first.client, id)).toBe(ROWS.length - 1);
  // Batches take turns, so a second job for the held row would be taken before this batch ends.
  await runAnotherBatch(first.client);
  await first.close();
  expect(engine.seen.filter((request) => request.batch && seedOf(request) === 0)).toHaveLength(1);

  const other = new GatedEngine().hold((request) => seedOf(request) === 0);
  const { client } = await addGateway(other, options);
  await expect.poll(() => other.held.size).toBeGreaterThan(0);
  expect([...new Set(other.seen.map(seedOf))]).toEqual([0]);
  // The finished rows of its chunk do not count against the worker's room.
  await runAnotherBatch(client);
  other.hold(() => false);
  await expectWhole(client, id, ROWS);
});

function startLocally(save) {
  const service = new GatedEngine();
  return runLocalBatch({
    ...{ id: "batch_1", model: "free", input: Buffer.from(jsonLines(ROWS)), service, save },
    ...{ logger: { info() {}, error() {} }, signal: new AbortController().signal, hasResult: () => false },
  });
}

test("they do with no server too, each once", async () => {
  const release = holdPlanning();
  const saved = [];
  const ending = startLocally(({ index }) => saved.push(index));
  await expect.poll(() => saved.length).toBeGreaterThan(0);
  release();
  await ending;
  expect(saved.sort((a, b) => a - b)).toEqual([...ROWS.keys()]);
});

test("a result that cannot be saved while the file is planned ends the batch", async () => {
  const release = holdPlanning();
  const ending = startLocally(() => {
    release();
    throw new Error("the disk is full");
  });
  await expect(ending).rejects.toThrow("the disk is full");
});
