import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

/** The browser build of Chart.js. The package does not export it, so it is found beside the entry point. */
export function chartLibrarySource(): string {
  const entryPoint = createRequire(import.meta.url).resolve("chart.js");
  return readFileSync(join(dirname(entryPoint), "chart.umd.min.js"), "utf8");
}
