/**
 * Compares decode time with and without drafts, over HTTP. The first server is the baseline.
 *
 *   npx tsx scripts/bench/drafts.ts MODEL --draft off --draft lookup --draft DRAFT_MODEL --prompts FILE.jsonl
 *
 * Each `--draft "SOURCE [FLAGS]"` starts the built `slipstream serve`; each `--url NAME=URL` is a running server of the
 * same model. Prompts are `{"category", "prompt"}` lines, or with `--edits N` small edits of this project's sources.
 */
import { parseArgs } from "node:util";
import type OpenAI from "openai";
import { clientOf } from "../shared/api-client.ts";
import { startRole } from "../shared/role.ts";
import { PROMPT_OPTIONS, promptGroups } from "./drafts/prompts.ts";

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    draft: { type: "string", multiple: true, default: [] },
    url: { type: "string", multiple: true, default: [] },
    ...PROMPT_OPTIONS,
    streams: { type: "string", multiple: true, default: ["1"] },
    /** Without drafts every token takes the same time, so a slow baseline may be cut short. */
    "baseline-tokens": { type: "string" },
    "ignore-eos": { type: "boolean", default: false },
  },
});

interface Server {
  readonly name: string;
  readonly client: OpenAI;
}

/** Summed over streams. Decode time runs from a stream's first token to its last. */
class Totals {
  decodeMs = 0;
  decodedTokens = 0;
  proposed = 0;
  accepted = 0;

  add(other: Totals): this {
    for (const key of ["decodeMs", "decodedTokens", "proposed", "accepted"] as const) this[key] += other[key];
    return this;
  }

  get tokenMs(): number {
    return this.decodeMs / this.decodedTokens;
  }
}

async function complete({ client }: Server, content: string, temperature: number, tokens: number): Promise<Totals> {
  const filters = { top_p: 1, top_k: 0, min_p: 0, ignore_eos: flags["ignore-eos"] };
  const stream = await client.chat.completions.create({
    ...{ model: "", messages: [{ role: "user", content }], max_tokens: tokens, temperature, seed: 1, ...filters },
    stream: true,
    stream_options: { include_usage: true },
  });
  const totals = new Totals();
  let firstMs: number | undefined;
  for await (const { choices, usage } of stream) {
    if (choices[0]?.delta.content) firstMs ??= performance.now();
    if (!usage || firstMs === undefined) continue;
    const drafts = usage.completion_tokens_details as Record<string, number> | undefined;
    totals.decodeMs = performance.now() - firstMs;
    totals.decodedTokens = usage.completion_tokens - 1;
    totals.proposed = drafts?.proposed_draft_tokens ?? 0;
    totals.accepted = drafts?.accepted_draft_tokens ?? 0;
  }
  return totals;
}

/** The servers take each batch of prompts in turn, so that they meet the same noise. */
async function measure(servers: readonly Server[], prompts: string[], temperature: number, streams: number) {
  const totals = servers.map(() => new Totals());
  for (let first = 0; first < prompts.length; first += streams) {
    const batch = Array.from({ length: streams }, (_, index) => prompts[(first + index) % prompts.length] as string);
    for (const [index, server] of servers.entries()) {
      const tokens = Number((index === 0 && flags["baseline-tokens"]) || flags.tokens);
      const replies = await Promise.all(batch.map((prompt) => complete(server, prompt, temperature, tokens)));
      for (const reply of replies) totals[index]?.add(reply);
    }
  }
  return totals;
}

function cellsOf([baseline = new Totals(), ...others]: readonly Totals[]): string[] {
  const cell = ({ tokenMs, proposed, accepted }: Totals): string =>
    `${(baseline.tokenMs / tokenMs).toFixed(2)}x${proposed > 0 ? ` (${accepted}/${proposed})` : ""}`;
  return [baseline.tokenMs.toFixed(2), ...others.map(cell)];
}

if (flags.draft.length + flags.url.length === 0) throw new Error("give a server, with --draft or --url");
const groups = promptGroups(flags);
const roles = await Promise.all(
  flags.draft.map((draft) => startRole(["serve", ...positionals, "--draft", ...draft.split(" ")])),
);
const addresses = [
  ...roles.map(({ url }, index) => [flags.draft[index], url]),
  ...flags.url.map((url) => url.split("=")),
];
const servers = addresses.map(([name = "", url = ""]) => ({ name, client: clientOf(url) }));
for (const server of servers) await complete(server, "Count from one to ten.", 0, 4);
console.log(
  ["prompts", "temperature", "streams", "ms a token", ...servers.slice(1).map(({ name }) => name)].join(" | "),
);
for (const streams of flags.streams) {
  for (const temperature of flags.temperature) {
    const all = servers.map(() => new Totals());
    for (const [name, prompts] of groups) {
      const totals = await measure(servers, prompts, Number(temperature), Number(streams));
      for (const [index, each] of totals.entries()) all[index]?.add(each);
      console.log([name, temperature, streams, ...cellsOf(totals)].join(" | "));
    }
    if (groups.size > 1) console.log(["all", temperature, streams, ...cellsOf(all)].join(" | "));
  }
}
await Promise.all(roles.map(({ child }) => child.stop()));
