import { formatNumber, type LoadObserver, singleLine } from "@slipstream/loadtest";
import { redrawLine } from "../../progress-bar.ts";

const LOG_INTERVAL_MS = 10_000;

/** A line for each round. Between them, a terminal shows a live line, and a log gets one now and then. */
export function showProgress(stream: NodeJS.WriteStream): LoadObserver & { clear(): void } {
  let loggedAtMs = Date.now();
  const clear = (): void => void (stream.isTTY && redrawLine(stream, ""));
  const log = (line: string): void => {
    clear();
    stream.write(`${singleLine(line)}\n`);
    loggedAtMs = Date.now();
  };
  const errors = (count: number): string => (count > 0 ? `, ${count} failed` : "");
  return {
    clear,
    onProgress(title, requests, { ended, failed, inFlight, tokensPerSecond }) {
      const line = `${title}: ${ended}/${requests} done${errors(failed)}, ${inFlight} in flight, ${formatNumber(tokensPerSecond)} tok/s`;
      if (stream.isTTY) redrawLine(stream, singleLine(line));
      else if (Date.now() - loggedAtMs >= LOG_INTERVAL_MS) log(line);
    },
    onPass(title, { requests, succeeded, seconds, outputTokensPerSecond }) {
      const speed = succeeded > 0 ? `, ${formatNumber(outputTokensPerSecond)} tok/s` : "";
      log(`${title}: ${succeeded}/${requests} succeeded in ${formatNumber(seconds)} s${speed}`);
    },
  };
}
