import OpenAI from "openai";

/** It never retries, which would hide a failure. */
export function clientOf(url: string, apiKey = "unused"): OpenAI {
  return new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
}
