import type { Fleet, Status } from "@slipstream/protocol";
import { call, Refusal, storedKey, storeKey } from "./api.ts";
import { offerModels, startChat } from "./chat.ts";
import { byId } from "./dom.ts";
import { showFleet } from "./fleet.ts";
import { counted } from "./format.ts";

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;

/** The key and the workers' models when the list of models was last asked for. */
let listedFor: string | undefined;

async function read<Answer>(path: string): Promise<Answer> {
  return (await call(path, AbortSignal.timeout(TIMEOUT_MS))).json();
}

async function poll(): Promise<void> {
  try {
    const fleet = await read<Status>("status").catch(lockedOut);
    byId("fleet").hidden = !fleet;
    byId("locked").hidden = !!fleet;
    if (fleet) {
      showFleet(fleet);
      showHealth(fleet.workers.length > 0 ? "good" : "warn", counted(fleet.workers.length, "worker"));
    }
    await listModels(fleet);
  } catch {
    showHealth("bad", "The gateway does not answer");
  }
  setTimeout(poll, POLL_MS);
}

function lockedOut(error: unknown): undefined {
  if (!(error instanceof Refusal && error.needsKey)) throw error;
  byId("key-form").hidden = false;
  byId("locked").textContent = `${error.message.replace(/^./, (first) => first.toUpperCase())}.`;
  showHealth("warn", "An operator's key is needed");
}

/** It is a request of the API, with a line in the log, so it is made only when its answer may have changed. */
async function listModels(fleet: Fleet | undefined): Promise<void> {
  const circumstances = JSON.stringify([storedKey(), [...new Set(fleet?.workers.map(({ model }) => model))].sort()]);
  if (circumstances === listedFor) return;
  const listing = await read<{ data: { id: string }[] }>("v1/models").catch((error: unknown) => {
    if (!(error instanceof Refusal && error.needsKey)) throw error;
  });
  offerModels(listing?.data.map(({ id }) => id) ?? []);
  listedFor = circumstances;
}

function showHealth(className: "good" | "warn" | "bad", textContent: string): void {
  const health = byId("health");
  // A screen reader speaks each change.
  if (health.textContent !== textContent) Object.assign(health, { className, textContent });
}

const keyInput = byId<HTMLInputElement>("key");
keyInput.value = storedKey();
byId("key-form").hidden = storedKey() === "";
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  storeKey(keyInput.value);
});
startChat();
void poll();
