import { defineConfig } from "vitest/config";
import { CountReporter } from "./tests/support/count-reporter.ts";

const SETUP = "tests/support/global-setup.ts";

/** These need programs that `npm test` does not install. `vitest run --mode tools` runs them, as CI does. */
const TOOL_TESTS = ["tests/tools/*.test.ts"];

/** deploy/check.sh runs these, with `--mode deploy`. Each waits on installs or on a dozen processes. */
const DEPLOY = {
  include: ["tests/deploy/*.test.ts"],
  globalSetup: [SETUP, "tests/deploy/support/image.ts"],
  testTimeout: 600_000,
  expect: { poll: { timeout: 120_000, interval: 100 } },
};

export default defineConfig(({ mode }) => ({
  test: {
    include: mode === "tools" ? TOOL_TESTS : ["packages/*/src/**/*.test.ts", "tests/*.test.ts"],
    globalSetup: SETUP,
    reporters: ["default", new CountReporter()],
    testTimeout: 60_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
    ...(mode === "deploy" && DEPLOY),
  },
}));
