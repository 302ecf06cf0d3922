import type { SerializedError } from "vitest";
import type { Reporter, TestModule } from "vitest/node";

/** Ends the output with one plain line. A file that did not load, a failed hook and a stray error count as failed. */
export class CountReporter implements Reporter {
  onTestRunEnd(modules: readonly TestModule[], strayErrors: readonly SerializedError[]): void {
    const states = modules.flatMap((module) => [...module.children.allTests()].map((test) => test.result().state));
    const count = (wanted: string) => states.filter((state) => state === wanted).length;
    const suites = modules.flatMap((module) => [module, ...module.children.allSuites()]);
    const failed = count("failed") + suites.filter((suite) => suite.errors().length > 0).length + strayErrors.length;
    const skipped = count("skipped") > 0 ? `, ${count("skipped")} not run` : "";
    process.stdout.write(`${count("passed")} passed, ${failed} failed${skipped}\n`);
  }
}
