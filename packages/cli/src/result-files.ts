import { access, constants, stat, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { SlipstreamError } from "@slipstream/protocol";
import { Option } from "commander";
import { nonEmpty } from "./flags/parsers.ts";
import { print } from "./output.ts";

const STANDARD_OUTPUT = "-";

/** Where a measuring command saves its results. */
export interface ResultFlags {
  readonly json?: string;
  readonly html?: string;
}

export function resultFileFlags(): Option[] {
  return [
    new Option("--json <file>", "save the results; - is standard output").argParser(nonEmpty),
    new Option("--html <file>", "write a self-contained report").argParser(nonEmpty),
  ];
}

export interface Result {
  readonly text: string;
  readonly data: unknown;
  html(): string;
}

/** Call before the run, so that a slip in a path costs neither its results nor an input file. */
export async function checkResultFiles({ json, html }: ResultFlags, inputs: readonly string[] = []): Promise<void> {
  const taken = inputs.map((path) => resolve(path));
  const outputs = { "--json": json === STANDARD_OUTPUT ? undefined : json, "--html": html };
  for (const [flag, output] of Object.entries(outputs)) {
    if (!output) continue;
    await writing(flag, output, async (path) => {
      if (taken.includes(resolve(path))) throw new Error("another flag names the same file");
      const existing = await stat(path).catch(() => undefined);
      if (existing?.isDirectory()) throw new Error("it is a folder");
      await access(existing ? path : dirname(path), constants.W_OK);
    });
    taken.push(resolve(output));
  }
}

/** Prints the text, to standard error if the JSON takes standard output, and writes the files that were asked for. */
export async function deliverResult(flags: ResultFlags, result: Result): Promise<void> {
  const json = JSON.stringify(result.data, null, 2);
  if (flags.json === STANDARD_OUTPUT) {
    process.stderr.write(`${result.text}\n`);
    print(json);
  } else {
    print(result.text);
    if (flags.json) await writing("--json", flags.json, (path) => writeFile(path, `${json}\n`));
  }
  if (flags.html) {
    const page = result.html();
    await writing("--html", flags.html, (path) => writeFile(path, page));
  }
}

async function writing(flag: string, path: string, action: (path: string) => Promise<void>): Promise<void> {
  await action(path).catch((cause: Error) => {
    throw new SlipstreamError("invalid_argument", `${flag}: cannot write ${path}: ${cause.message}`, { cause });
  });
}
