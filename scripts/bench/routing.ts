/**
 * Times conversations on three real workers, each of whose caches holds 40% of them. Run it after `npm run setup`, with
 * `npx tsx scripts/bench/routing.ts cache|round-robin MODEL [FLAG...]`, once for each policy.
 */
import { BLOCK_TOKENS, median, percentile } from "@slipstream/protocol";
import { startRole } from "../shared/role.ts";
import { Seeded } from "../shared/seeded.ts";
import { timeCompletion } from "../shared/timed-completion.ts";

const WORKERS = 3;
const CLIENTS = 3;
const CONVERSATIONS = 24;
const CONVERSATION_TOKENS = 2048;
const CACHE_SHARE = 0.4;
const TURNS = 4;
const QUESTION_TOKENS = 64;
const ANSWER_TOKENS = 16;
const OPENING_TOKENS = CONVERSATION_TOKENS - TURNS * (QUESTION_TOKENS + ANSWER_TOKENS);

const [routing = "cache", ...modelAndFlags] = process.argv.slice(2);
const random = new Seeded("routing");
const words = (count: number) => random.integers(count, 1000, 29_999);
const cacheTokens = Math.round(CACHE_SHARE * CONVERSATIONS * CONVERSATION_TOKENS);
const flags = ["--workers", WORKERS, "--routing", routing, "--kv-cache-tokens", cacheTokens, "--draft", "off"];
const cluster = await startRole(["cluster", ...flags.map(String), ...modelAndFlags]);

const conversations = Array.from({ length: CONVERSATIONS }, () => ({
  history: words(OPENING_TOKENS),
  /** What a cache that lost nothing would hold of it. */
  computedTokens: 0,
  lastTurn: Promise.resolve(),
}));
// In a fixed order, round-robin would bring each conversation back to its worker by accident.
const schedule = Array.from({ length: TURNS }, () => random.shuffled(conversations))
  .flat()
  .map((conversation) => ({ conversation, question: words(QUESTION_TOKENS) }));
const firstTokenMs: number[] = [];
const totals = { prompt: 0, cached: 0, best: 0 };

async function client(): Promise<void> {
  for (let turn = schedule.shift(); turn; turn = schedule.shift()) {
    const { conversation, question } = turn;
    conversation.lastTurn = conversation.lastTurn.then(async () => {
      const prompt = [...conversation.history, ...question];
      const { tokens, arrivalsMs, cachedTokens } = await timeCompletion(cluster.url, prompt, ANSWER_TOKENS);
      firstTokenMs.push(arrivalsMs[0] as number);
      totals.prompt += prompt.length;
      totals.cached += cachedTokens;
      totals.best += conversation.computedTokens - (conversation.computedTokens % BLOCK_TOKENS);
      conversation.history = [...prompt, ...tokens];
      conversation.computedTokens = conversation.history.length - 1;
    });
    await conversation.lastTurn;
  }
}

const startMs = performance.now();
await Promise.all(Array.from({ length: CLIENTS }, client));
const seconds = (performance.now() - startMs) / 1000;
await cluster.child.stop();
console.table({
  "first token, median, ms": Math.round(median(firstTokenMs)),
  "first token, p90, ms": Math.round(percentile(firstTokenMs, 0.9)),
  "cached share": Number((totals.cached / totals.prompt).toFixed(3)),
  "best possible share": Number((totals.best / totals.prompt).toFixed(3)),
  "turns a second": Number((firstTokenMs.length / seconds).toFixed(2)),
  "output tokens a second": Number(((firstTokenMs.length * ANSWER_TOKENS) / seconds).toFixed(1)),
});
