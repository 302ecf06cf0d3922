import OpenAI from "openai";

/** It never retries, which would hide a failure. */
export function clientOf(url: string, apiKey = "default"): OpenAI {
  return new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
}

/** A server's samples of one metric, one for each set of labels. */
export async function samplesOf(url: string, metric: string): Promise<number[]> {
  const text = await (await fetch(`${url}/metrics`, { headers: { connection: "close" } })).text();
  return [...text.matchAll(new RegExp(`^${metric}(?:\\{.*\\})? (\\S+)$`, "gm"))].map(([, value]) => Number(value));
}
