#!/usr/bin/env node
// The installed command. Packing makes the bundle, but a package that came from git with scripts switched off has none.
import { existsSync } from "node:fs";

if (!existsSync(new URL("../../dist/slipstream.js", import.meta.url))) await import("./bundle-installed.mjs");
await import("../../dist/slipstream.js");
