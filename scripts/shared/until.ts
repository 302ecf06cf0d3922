import { setTimeout as sleep } from "node:timers/promises";

const POLL_MS = 50;
const TIMEOUT_MS = 120_000;

/** For waits before a measurement starts. */
export async function until(awaited: string, isReached: () => boolean | Promise<boolean>): Promise<void> {
  const deadlineMs = performance.now() + TIMEOUT_MS;
  while (!(await isReached())) {
    if (performance.now() > deadlineMs) throw new Error(`waited ${TIMEOUT_MS / 1000} s for ${awaited}`);
    await sleep(POLL_MS);
  }
}
