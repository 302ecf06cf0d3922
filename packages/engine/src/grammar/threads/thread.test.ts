import { Worker } from "node:worker_threads";
import { readTextFiles } from "@slipstream/model";
import { packagePath } from "@slipstream/protocol";
import { expect, onTestFinished, test, vi } from "vitest";
import { GrammarThread } from "./thread.ts";

const textFiles = await readTextFiles({ path: packagePath("tests/fixtures/models/llama") });
const openingOf = (grammar) => {
  const key = JSON.stringify(grammar);
  return { key, constraint: { grammar: key, field: "format" }, stopTokens: [] };
};
const SOUND = openingOf({ kind: "json", schema: { type: "integer" }, field: "schema" });
const FATAL = openingOf({ kind: "sequence" });

test("a thread's failure is not held against a cursor whose answers were still on their way", async () => {
  const thread = new GrammarThread({ textFiles, vocabularySize: 380 }, 60_000, () => {});
  const open = (opening, answered = () => {}) =>
    new Promise((lost) => thread.open({ tenant: "", lost }, opening, [], answered));
  const answered = vi.fn();
  const innocent = open(SOUND, answered);
  await vi.waitUntil(() => answered.mock.calls.length === 1, 60_000);

  // Node promises only that a thread's messages come before its exit, so here they come after its error.
  const late = [];
  const { emit } = Worker.prototype;
  const spy = vi.spyOn(Worker.prototype, "emit").mockImplementation(function (event, ...values) {
    if (event === "message") return late.push(values);
    emit.call(this, event, ...values);
    if (event !== "error") return;
    spy.mockRestore();
    for (const message of late) this.emit("message", ...message);
  });
  onTestFinished(() => spy.mockRestore());
  thread.query([{ cursor: 0, tokens: [], drafts: [] }], answered);
  const culprit = open(FATAL);

  expect([await innocent, await culprit]).toEqual([undefined, expect.any(TypeError)]);
  expect(answered).toHaveBeenCalledTimes(2);
});
