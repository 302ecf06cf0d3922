import { defineConfig } from "vitest/config";
import { CountReporter } from "./tests/count-reporter.ts";

export default defineConfig({
  test: {
    include: ["packages/*/src/**/*.test.ts", "tests/**/*.test.ts"],
    globalSetup: "tests/install-servers.ts",
    reporters: ["default", new CountReporter()],
    testTimeout: 60_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
  },
});
