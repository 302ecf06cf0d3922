import { clientOf } from "./api-client.ts";

export interface TimedCompletion {
  readonly tokens: number[];
  /** When each event with tokens came, from the send. */
  readonly arrivalsMs: number[];
  readonly cachedTokens: number;
}

/** A greedy stream of exactly `maxTokens`, from a server's only model. `onToken` is told how many have come. */
export async function timeCompletion(
  url: string,
  prompt: number[],
  maxTokens: number,
  onToken?: (count: number) => void,
): Promise<TimedCompletion> {
  const client = clientOf(url);
  const extensions = { ignore_eos: true, return_token_ids: true };
  const startMs = performance.now();
  const stream = await client.completions.create({
    ...{ model: "", prompt, max_tokens: maxTokens, temperature: 0, ...extensions },
    stream: true,
    stream_options: { include_usage: true },
  });
  const result = { tokens: [] as number[], arrivalsMs: [] as number[], cachedTokens: 0 };
  for await (const { choices, usage } of stream) {
    result.cachedTokens = usage?.prompt_tokens_details?.cached_tokens ?? 0;
    const tokens = (choices[0] as { token_ids?: number[] } | undefined)?.token_ids ?? [];
    if (tokens.length === 0) continue;
    result.arrivalsMs.push(performance.now() - startMs);
    result.tokens.push(...tokens);
    onToken?.(result.tokens.length);
  }
  return result;
}

export function longestGapMs({ arrivalsMs }: TimedCompletion): number {
  return Math.round(Math.max(0, ...arrivalsMs.slice(1).map((ms, index) => ms - (arrivalsMs[index] as number))));
}

/** An `onToken` that acts once, when the stream has come this far. An event may bring several tokens. */
export function atToken(count: number, action: () => unknown): (tokens: number) => unknown {
  let done = false;
  return (tokens) => {
    if (done || tokens < count) return;
    done = true;
    return action();
  };
}
