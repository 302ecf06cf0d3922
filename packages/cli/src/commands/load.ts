import type { Command } from "commander";
import { Subcommand } from "../flags/environment.ts";
import { examples } from "../output.ts";
import { addLoadFlags, type LoadFlags } from "./load/flags.ts";

export function loadCommand(): Command {
  return addLoadFlags(new Subcommand("load"))
    .description("measure the throughput and latency of Slipstream, or of any server with OpenAI's API")
    .addHelpText(
      "after",
      examples(
        "load --workload chat --concurrency 1,4,16 --html report.html",
        "load --url ours=http://127.0.0.1:8000 --url peer=http://127.0.0.1:8080 --workload solo",
        "load --url grpc://127.0.0.1:50051 --prompt-tokens 1000 --output-tokens 1000 --concurrency 2048",
        "load --find-rate --max-first-token-ms 500 --max-gap-ms 25",
        "load --prompts prompts.jsonl --rate 2,4,8 --json after.json",
        "load --from before.json after.json --html report.html",
      ),
    )
    .action(async (flags: LoadFlags) => {
      const { runLoad } = await import("./load/run.ts");
      await runLoad(flags);
    });
}
