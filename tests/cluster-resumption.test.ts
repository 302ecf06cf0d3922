import { type LocalServer, NATS, startServer } from "@slipstream/cluster/local";
import { SlipstreamError } from "@slipstream/protocol";
import { freeRequest } from "@slipstream/worker/testing";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import {
  addClient,
  addWorker,
  atToken,
  direct,
  interceptMessages,
  never,
  recorded,
  transcript,
} from "./support/free-cluster.ts";

const LONG = freeRequest(600);
const POISON = freeRequest(600, { prompt: Int32Array.of(666) });

let nats: LocalServer;
beforeAll(async () => {
  nats = await startServer(NATS);
});
afterAll(() => nats.child.stop());

/** Workers that join in order, so that a first request goes to the first. */
async function cluster(...options: object[]) {
  const client = await addClient(nats.url, 0);
  const workers = [];
  for (const each of options) {
    workers.push(await addWorker(nats.url, each));
    await expect.poll(() => client.workerCount).toBe(workers.length);
  }
  return { workers, client: recorded(client) };
}

describe("a draining worker", () => {
  test("hands its streams to an equal, and takes no new ones", async () => {
    const { workers, client } = await cluster({}, { fingerprint: "other" }, {});
    const drain = atToken(10, () => void workers[0].worker.drain(60_000));
    expect(await transcript(client, LONG, drain)).toEqual(await direct(LONG));
    expect(client.attempts.at(-1).worker).toBe(workers[2].worker.id);
    expect(client.causes()).toContain("handover");
    await Promise.all(Array.from({ length: 6 }, () => transcript(client, freeRequest(2))));
    expect([workers[0].engine.totals.requests, workers[0].worker.unready()]).toEqual([1, "draining"]);
  });

  test("finishes its streams if it has no equal, while new requests are told that there is no worker", async () => {
    const { workers, client } = await cluster({});
    let drained: Promise<void>;
    const drain = atToken(10, () => {
      drained = workers[0].worker.drain(60_000).then(() => workers[0].worker.close());
    });
    const stream = transcript(client, LONG, drain);
    await expect.poll(() => client.models()[0].ready).toBe(false);
    await expect(transcript(client, LONG)).rejects.toMatchObject({ code: "unavailable" });
    expect(await stream).toEqual(await direct(LONG));
    await drained;
  });

  test("loses nothing when all its equals drain at once", async () => {
    const { workers, client } = await cluster({}, {}, {});
    const streams = Promise.all(Array.from({ length: 9 }, () => transcript(client, LONG)));
    await expect.poll(() => workers.every(({ engine }) => engine.totals.tokens > 0)).toBe(true);
    await Promise.all(workers.map(({ worker }) => worker.drain(60_000).then(() => worker.close())));
    expect(await streams).toEqual(Array(9).fill(await direct(LONG)));
  });
});

describe("a resumption", () => {
  test("goes on with the same weights where there is no equal, and reports the new fingerprint once", async () => {
    const { workers, client } = await cluster(
      {},
      { fingerprint: "other", weightsId: "other" },
      { fingerprint: "int8" },
    );
    const chunks = [];
    for await (const chunk of client.generate(LONG, never))
      if (chunks.push(chunk) === 1) await workers[0].worker.close();
    expect(chunks.flatMap(({ start, movedTo }) => start?.fingerprint ?? movedTo ?? [])).toEqual(["free-1", "int8"]);
    expect(chunks.flatMap(({ tokens }) => tokens)).toEqual((await direct(LONG)).tokens);
  });

  test("is not refused by a full worker, and is paced", async () => {
    const { workers, client } = await cluster({});
    // Each prompt is expected to take a worker's whole budget.
    const request = freeRequest(600, { prompt: new Int32Array(2000) });
    const streams = Promise.all(Array.from({ length: 5 }, () => transcript(client, request)));
    await expect.poll(() => workers[0].engine.totals.tokens).toBeGreaterThan(0);
    await workers[0].worker.close();
    const startsPerMessage = [];
    interceptMessages(
      (body) => void startsPerMessage.push(body.orders?.orders.filter(({ start }) => start).length ?? 0),
    );
    await addWorker(nats.url, { capacity: 1 });
    expect(await streams).toEqual(Array(5).fill(await direct(request)));
    expect(Math.max(...startsPerMessage)).toBe(1);
  });

  test("follows when a worker's steps stop advancing, though its process lives", async () => {
    const { workers, client } = await cluster({}, {});
    const { engine } = workers[0];
    vi.spyOn(engine, "generate").mockImplementation(async function* () {
      vi.spyOn(engine, "stuck").mockReturnValue("a step has run for 11 s");
      yield await new Promise(() => {});
    });
    expect(await transcript(client, LONG)).toEqual(await direct(LONG));
    expect(client.attempts.at(-1).worker).toBe(workers[1].worker.id);
  });
});

describe("a request that crashes workers", () => {
  /** Workers that end as a device fault or a segmentation fault does, when they reach the poison's 100th token. */
  async function fragileCluster(how: "reported" | "silent") {
    const { workers, client } = await cluster(...Array(6).fill({}));
    const dead = new Set<string>();
    const company: number[] = [];
    interceptMessages((_body, sender) => how === "silent" && dead.has(sender));
    for (const { engine, worker } of workers) {
      const generate = engine.generate.bind(engine);
      vi.spyOn(engine, "generate").mockImplementation(async function* (request, signal) {
        for await (const chunk of generate(request, signal)) {
          if (request.prompt[0] === 666 && chunk.position === 100) {
            company.push(engine.load().running - 1);
            dead.add(worker.id);
            setImmediate(() => worker.close());
          }
          if (dead.has(worker.id)) throw new SlipstreamError("internal", "the engine failed");
          yield chunk;
        }
      });
    }
    return { client, dead, company };
  }

  test.each([
    ["reported", 3],
    ["silent", 4],
  ])("(%s) is tried alone and refused by every gateway, and its neighbours finish", async (how, crashes) => {
    const { client, dead, company } = await fragileCluster(how);
    const other = await addClient(nats.url, 6);
    const innocent = freeRequest(how === "silent" ? 5000 : 1000);
    const neighbours = Promise.all(Array.from({ length: 12 }, () => transcript(client, innocent)));
    const refusal = { code: "invalid_argument", message: expect.stringMatching(/crashed workers/) };
    await expect(transcript(client, POISON)).rejects.toMatchObject(refusal);
    expect(company).toHaveLength(crashes);
    expect(company[0]).toBeGreaterThan(0);
    expect(company.slice(2)).toEqual(Array(crashes - 2).fill(0));
    expect(await neighbours).toEqual(Array(12).fill(await direct(innocent)));

    const later = await addClient(nats.url, 6 - crashes);
    const retry = { ...POISON, maxTokens: 1, sampling: { ...POISON.sampling, seed: 2n } };
    for (const gateway of [client, other, later]) {
      await expect.poll(() => transcript(gateway, retry).catch((error) => error)).toMatchObject(refusal);
    }
    expect((await transcript(later, { ...retry, cacheSalt: "another tenant" })).tokens).toHaveLength(1);
    expect(dead.size).toBe(crashes);
  });

  test("is not suspected for drains or for a broker that hangs", async () => {
    const { workers, client } = await cluster({}, {}, {});
    let trials = 0;
    interceptMessages((body) => {
      trials += body.orders?.orders.filter(({ start }) => start?.trial).length ?? 0;
      return false;
    });
    const request = freeRequest(2000);
    const stream = transcript(client, request);
    const resumed = (count: number) => expect.poll(() => client.causes().length).toBeGreaterThanOrEqual(count);
    await expect.poll(() => workers[0].engine.totals.tokens).toBeGreaterThan(0);
    for (const [index, { worker }] of workers.slice(0, 2).entries()) {
      await worker.drain(60_000);
      await resumed(index + 1);
    }
    nats.child.signal("SIGSTOP");
    onTestFinished(() => nats.child.signal("SIGCONT"));
    await expect.poll(() => client.models()[0].ready).toBe(false);
    nats.child.signal("SIGCONT");
    expect(await stream).toEqual(await direct(request));
    expect(client.causes()).toContain("outage");
    expect(client.causes()).not.toContain("crash");
    expect(trials).toBe(0);
  });
});
