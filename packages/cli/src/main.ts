#!/usr/bin/env node
import { SlipstreamError } from "@slipstream/protocol";
import { ERROR_PREFIX } from "./output.ts";
import { buildProgram } from "./program.ts";

// A reader that has gone, such as `head` or a closed terminal, is no reason to crash or to skip an orderly stop.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", ({ code }: NodeJS.ErrnoException) => {
    if (code !== "EPIPE" && code !== "EIO") process.exitCode = 1;
  });
}

try {
  await buildProgram().parseAsync();
} catch (error) {
  if (!(error instanceof SlipstreamError)) throw error;
  process.stderr.write(`${ERROR_PREFIX}${error.message}\n`);
  process.exitCode = 1;
}
