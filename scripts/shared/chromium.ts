import { requireProgram } from "@slipstream/cluster/local";
import { type Browser, chromium } from "playwright-core";

const CHROMIUM = {
  command: "chromium",
  packages: { "apt-get": "chromium", dnf: "chromium", apk: "chromium", brew: "chromium" },
  homepage: "https://www.chromium.org/getting-involved/download-chromium/",
};

/** The system's own, headless. */
export function launchChromium(): Promise<Browser> {
  return chromium.launch({ executablePath: requireProgram(CHROMIUM) });
}
