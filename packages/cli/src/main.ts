#!/usr/bin/env node
import { SlipstreamError } from "@slipstream/protocol";
import { buildProgram } from "./program.ts";

try {
  await buildProgram().parseAsync();
} catch (error) {
  if (!(error instanceof SlipstreamError)) throw error;
  process.stderr.write(`error: ${error.message}\n`);
  process.exitCode = 1;
}
