import { expect, test } from "vitest";
import { chooseDraftWorker } from "./choice.ts";

const candidate = (id, load = 0, offer = {}) => ({
  id,
  load,
  offer: { maxSequences: 64, maxModelTokens: 999, ...offer },
});
const requestOf = (prompt, cacheSalt = "") => ({ prompt: Int32Array.from(prompt), generated: [], cacheSalt });
const SHARED = Array(300).fill(7);

test("requests with one prefix go to one draft worker, in whichever order verifiers met them", () => {
  const all = ["a", "b", "c", "d"].map((id) => candidate(id));
  const chosen = chooseDraftWorker(all, requestOf([...SHARED, 1]));
  expect(chooseDraftWorker(all.toReversed(), requestOf([...SHARED, 2, 3]))).toBe(chosen);
  const others = Array.from({ length: 40 }, (_, tenant) => chooseDraftWorker(all, requestOf(SHARED, `${tenant}`)));
  expect(new Set(others).size).toBe(4);
});

test("load overrides affinity", () => {
  const all = ["a", "b", "c"].map((id) => candidate(id));
  for (let count = 0; count < 100; count++) chooseDraftWorker(all, requestOf(SHARED)).load++;
  expect(Math.min(...all.map(({ load }) => load))).toBeGreaterThanOrEqual(32);
});

test("one that is full, or whose context is too short, is passed over", () => {
  const unable = [candidate("full", 2, { maxSequences: 2 }), candidate("short", 0, { maxModelTokens: 300 })];
  expect(chooseDraftWorker(unable, requestOf(SHARED))).toBeUndefined();
  expect(chooseDraftWorker([...unable, candidate("busy", 60)], requestOf(SHARED)).id).toBe("busy");
});
