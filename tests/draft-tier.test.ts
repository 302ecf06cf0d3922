import { setTimeout as sleep } from "node:timers/promises";
import { NATS, startServer } from "@slipstream/cluster/local";
import { startEngine } from "@slipstream/engine";
import fc from "fast-check";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { Bus } from "../packages/cluster/src/bus/bus.ts";
import { DRAFT_OFFERS, draftWorkerSubject, verifierSubject } from "../packages/cluster/src/draft/subjects.ts";
import { complete, GREEDY, requestOf, tokensOf } from "../packages/engine/src/testing/requests.ts";
import { addDraftWorker, joinTier, ScriptedVerifier, TINY } from "./support/draft-tier.ts";
import { atToken, interceptMessages, silent, transcript } from "./support/free-cluster.ts";
import { tinyModel } from "./support/reference.ts";
import { mixedRequests, together, withEngine } from "./support/same-tokens.ts";

const nats = await startServer(NATS);
const plain = await startEngine({ ...TINY, draft: "off" });
afterAll(async () => {
  plain.close();
  await nats.child.stop();
});

const SAMPLING = { ...GREEDY, temperature: 1.1, seed: 5n, repetitionPenalty: 1.2 };

async function addVerifier(draftWorkers, logger?) {
  const verifier = new ScriptedVerifier(plain.models());
  const tier = await joinTier(nats.url, verifier, draftWorkers, logger);
  return { verifier, tier };
}

async function scripts(count) {
  const requests = Array.from({ length: count }, (_, seed) =>
    requestOf(tokensOf(seed, 70), { maxTokens: 100, sampling: SAMPLING }),
  );
  return Promise.all(requests.map(async (request) => [request, (await complete(plain, request)).answer.tokens]));
}

async function openSequences(verifier, count) {
  const sequences = (await scripts(count)).map(([request, output]) => verifier.open(request, output));
  await stepAll(sequences, 0);
  return sequences;
}

async function stepAll(sequences, confirmed) {
  for (const sequence of sequences) sequence.step(confirmed);
  for (const sequence of sequences) await sequence.expectRightDraft();
}

function recordMessages() {
  const bodies = [];
  interceptMessages((body) => void bodies.push(body));
  return (field) => bodies.flatMap((body) => body[field] ?? []);
}

describe("drafting over NATS", () => {
  test("a step is one message each way, with only the new tokens, drafted with the verifier's noise", async () => {
    await addDraftWorker(nats.url);
    const sequences = await openSequences((await addVerifier(1)).verifier, 3);
    const sent = recordMessages();
    await stepAll(sequences, 2);
    const order = { opening: undefined, position: 70, tokens: [expect.any(Number), expect.any(Number)] };
    expect(sent("draftOrders")).toMatchObject([{ orders: [order, order, order] }]);
    // Two of each run's four guesses still stood, so two steps made it whole.
    const shapes = sent("draftRuns").map(({ runs }) => runs.map(({ position, tokens }) => [position, tokens.length]));
    expect(shapes).toEqual([Array(3).fill([74, 1]), Array(3).fill([75, 1])]);
  });

  test("a poor draft model starts again from what was confirmed", async () => {
    await addDraftWorker(nats.url, { randomWeights: true });
    const [[request, output]] = await scripts(1);
    const sequence = (await addVerifier(1)).verifier.open(request, output);
    const sent = recordMessages();
    sequence.step(0);
    await expect.poll(() => sequence.guesses().length).toBe(4);
    expect(sequence.guesses().slice(0, 3)).not.toEqual(output.slice(0, 3));
    sequence.step(3);
    await expect.poll(() => sequence.guesses().length).toBe(4);
    expect(sent("draftRuns").at(4).runs).toMatchObject([{ start: 73, position: 73 }]);
  });

  test("many draft workers serve many verifiers, and each sequence stays with one", async () => {
    const hosts = [await addDraftWorker(nats.url), await addDraftWorker(nats.url)];
    const verifiers = [await addVerifier(2), await addVerifier(2)];
    const sent = recordMessages();
    const sequences = (await Promise.all(verifiers.map(({ verifier }) => openSequences(verifier, 8)))).flat();
    for (const confirmed of [5, 1, 3, 40]) await stepAll(sequences, confirmed);
    const openings = sent("draftOrders").flatMap(({ orders }) => orders.filter(({ opening }) => opening));
    expect(openings).toHaveLength(16);
    const held = () => hosts.map(({ draftWorker }) => draftWorker.load().sequences);
    expect(Math.min(...held())).toBeGreaterThanOrEqual(5);

    for (const sequence of sequences) sequence.close();
    await expect.poll(held).toEqual([0, 0]);
    for (const { drafter } of hosts) drafter.audit();
  });

  test("a draft worker holds no more sequences than it has slots, whatever verifiers believe", async () => {
    const { draftWorker } = await addDraftWorker(nats.url, { maxSlots: 2 });
    const verifiers = [await addVerifier(1), await addVerifier(1)];
    const known = await scripts(3);
    for (const { verifier } of verifiers) for (const script of known) verifier.open(...script).step(0);
    await expect.poll(() => draftWorker.load()).toMatchObject({ sequences: 2, refusedSequences: 2 });
  });

  test("one for another model, or with another tokenizer, is not used", async () => {
    const warnings = [];
    await addDraftWorker(nats.url, { target: "another" });
    await addDraftWorker(nats.url, { folder: tinyModel("gpt2") });
    await addDraftWorker(nats.url);
    const { tier } = await addVerifier(1, { ...silent, warn: (_, message) => warnings.push(message) });
    await expect.poll(() => warnings).toEqual([expect.stringContaining("tokenizer differs")]);
    expect(tier.size).toBe(1);
  });
});

describe("faults", () => {
  test("sequences move when their draft worker leaves, also to one that joins later", async () => {
    const first = await addDraftWorker(nats.url);
    const { verifier, tier } = await addVerifier(1);
    const sequences = await openSequences(verifier, 3);
    await first.draftWorker.close();
    await expect.poll(() => tier.size).toBe(0);
    for (const sequence of sequences) sequence.step(7);
    await addDraftWorker(nats.url);
    await expect.poll(() => tier.size).toBe(1);
    await stepAll(sequences, 1);
  });

  test("sequences move from a draft worker whose step is stuck, though its process answers", async () => {
    const { drafter } = await addDraftWorker(nats.url);
    const { verifier, tier } = await addVerifier(1);
    const sequences = await openSequences(verifier, 2);
    vi.spyOn(drafter, "stuck").mockReturnValue("a step has run for 11 s");
    await expect.poll(() => tier.size).toBe(0);
    const { draftWorker } = await addDraftWorker(nats.url);
    await expect.poll(() => tier.size).toBe(1);
    await stepAll(sequences, 1);
    expect(draftWorker.load().sequences).toBe(2);
  });

  test.each(["draftOrders", "draftRuns"])("drafting recovers from lost %s", async (field) => {
    await addDraftWorker(nats.url);
    const [sequence] = await openSequences((await addVerifier(1)).verifier, 1);
    let toLose = 1;
    interceptMessages((body) => field in body && toLose-- > 0);
    const recovered = async () => {
      sequence.step(1);
      await sleep(50);
      return sequence.guesses().length;
    };
    sequence.step(6);
    await expect.poll(recovered).toBe(4);
    await sequence.expectRightDraft();
  });

  test("the state of a verifier that vanishes expires, and one that comes back is served", async () => {
    const { drafter, draftWorker } = await addDraftWorker(nats.url);
    const sequences = await openSequences((await addVerifier(1)).verifier, 2);
    expect(draftWorker.load().sequences).toBe(2);
    await expect.poll(() => draftWorker.load().sequences).toBe(0);
    drafter.audit();
    const stepped = () => sequences.map((sequence) => sequence.step(0)) && draftWorker.load().sequences;
    await expect.poll(stepped).toBe(2);
    await stepAll(sequences, 9);
  });

  test("malformed orders end their own sessions alone", async () => {
    const { draftWorker } = await addDraftWorker(nats.url);
    const sent = recordMessages();
    const sequences = await openSequences((await addVerifier(1)).verifier, 1);
    const [good] = sent("draftOrders")[0].orders;
    const bus = await openBus();
    const openings = [
      { prompt: new Uint8Array(0) },
      { prompt: new Uint8Array(7).fill(255) },
      { generated: new Uint8Array(40).fill(127) },
      { maxTokens: 2 ** 32 - 1, minTokens: 2 ** 32 - 1, stopTokens: [2 ** 31] },
      { sampling: undefined },
      { sampling: { ...good.opening.sampling, temperature: Number.NaN } },
    ];
    const orders = openings.flatMap((changes, session) => [
      { ...good, session, opening: { ...good.opening, ...changes }, aheadTokens: 2 ** 32 - 1 },
      { ...good, session, opening: undefined, tokens: [2 ** 32 - 1] },
    ]);
    bus.send(draftWorkerSubject(draftWorker.id), { draftOrders: { orders, closed: [99] } });
    await expect.poll(() => draftWorker.load().refusedSequences).toBeGreaterThanOrEqual(5);
    await stepAll(sequences, 6);
  });
});

async function openBus(subjectsOf = (_id) => ({})) {
  const bus = new Bus({ natsUrl: nats.url, logger: silent });
  await bus.open({ subjects: subjectsOf(bus.id), connected() {} });
  onTestFinished(() => bus.close());
  await bus.flush();
  return bus;
}

/** Offers what a real draft worker offers, and answers every order with seeded rubbish. */
async function addBabbler(offer) {
  const number = fc.oneof(fc.nat(400), fc.nat(2 ** 32 - 1));
  const list = (item) => fc.array(item, { maxLength: 60 });
  const rubbish = fc.record({
    shift: fc.integer({ min: -1, max: 1 }),
    tokens: list(number),
    confidences: list(fc.float()),
  });
  const replies = fc.sample(rubbish, { seed: 1, numRuns: 500 });
  const babbler = { answered: 0 };
  const answer = ({ sender, draftOrders }) => {
    const runs = draftOrders.orders.map(({ session, position, tokens }) => {
      const { shift, ...reply } = replies[babbler.answered++ % replies.length];
      const start = position + tokens.length + shift;
      return { session, start, position: start, ...reply };
    });
    bus.send(verifierSubject(sender), { draftRuns: { runs, ended: [2 ** 32 - 1] } });
  };
  const bus = await openBus((id) => ({ [draftWorkerSubject(id)]: answer }));
  const heartbeat = setInterval(() => bus.send(DRAFT_OFFERS, { draftOffer: offer }), 50);
  onTestFinished(() => clearInterval(heartbeat));
  return babbler;
}

describe("an engine's tokens and log-probabilities", () => {
  const requests = mixedRequests(150);
  const drafted = (draftWorkers) =>
    withEngine({ ...TINY, draft: "lookup" }, async (engine) => {
      await joinTier(nats.url, engine, draftWorkers);
      const { answers } = await together(engine, requests);
      expect(answers).toEqual((await together(plain, requests)).answers);
      return engine.load();
    });

  test("are the same with right and wrong draft workers, over a link that loses messages", async () => {
    const hosts = [await addDraftWorker(nats.url), await addDraftWorker(nats.url, { randomWeights: true })];
    let count = 0;
    interceptMessages((body) => !body.draftOffer && ++count % 17 === 0);
    await drafted(2);
    for (const { draftWorker } of hosts) await expect.poll(() => draftWorker.load().draftedTokens).toBeGreaterThan(0);
  });

  test("are the same with one that sends nonsense", async () => {
    const sent = recordMessages();
    const { draftWorker } = await addDraftWorker(nats.url);
    await draftWorker.close();
    const babbler = await addBabbler(sent("draftOffer")[0]);
    await drafted(1);
    await expect.poll(() => babbler.answered).toBeGreaterThan(0);
  });

  test("are the same with one that joins in mid-stream, and the stream uses it", async () => {
    // Longer than an engine runs ahead of its reader.
    const request = requestOf(tokensOf(1, 20), { maxTokens: 900, sampling: SAMPLING, topLogprobs: 1 });
    await withEngine({ ...TINY, draft: "lookup" }, async (engine) => {
      const tier = await joinTier(nats.url, engine, 0);
      let host: Awaited<ReturnType<typeof addDraftWorker>>;
      const join = atToken(1, async () => {
        host = await addDraftWorker(nats.url);
        await expect.poll(() => tier.size).toBe(1);
      });
      const { tokens, logprobs } = await transcript(engine, request, join);
      expect((await complete(plain, request)).answer).toMatchObject({ tokens, logprobs });
      await expect.poll(() => host.draftWorker.load().draftedTokens).toBeGreaterThan(0);
    });
  });

  test("are the same past the draft model's context", async () => {
    const { draftWorker } = await addDraftWorker(nats.url, { maxModelTokens: 110 });
    await drafted(1);
    await expect.poll(() => draftWorker.load().draftedTokens).toBeGreaterThan(0);
  });
});
