import http, { type ClientRequest, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { z } from "zod";
import { type Client, type Failure, failed, type Generation, type StreamListener } from "./client.ts";
import { errorMessage, readEvents } from "./openai-events.ts";
import { StampedConnection } from "./stamped-connection.ts";

const MAX_ERROR_BODY_CHARACTERS = 16_384;
const modelList = z.object({ data: z.array(z.object({ id: z.string() })) });

/** A client for the streaming completion and chat routes of any server with OpenAI's API. */
export function openAiClient(
  url: URL,
  apiKey: string | undefined,
  extraBody: Readonly<Record<string, unknown>>,
): Client {
  const path = url.pathname.replace(/\/+$/, "").replace(/\/(chat\/)?completions$/, "") || "/v1";
  const headers = {
    host: url.host,
    "content-type": "application/json",
    ...(apiKey ? { authorization: `Bearer ${apiKey}` } : {}),
  };
  // Some servers close a connection after a stream although they announced otherwise. A request that reused it would
  // fail through no fault of the load, and a retry would hide real resets, so each request has its own.
  const open = (method: string, route: string, connection: StampedConnection, signal?: AbortSignal): ClientRequest =>
    http.request({ method, path: `${path}/${route}`, headers, signal, createConnection: () => connection });

  return {
    async listModels(signal) {
      const body = new Promise((resolve, reject) => {
        open("GET", "models", new StampedConnection(url), signal)
          .on("response", (response) => resolve(json(response)))
          .on("error", reject)
          .end();
      });
      return modelList.safeParse(await body.catch(() => undefined)).data?.data.map(({ id }) => id) ?? [];
    },
    stream(generation, listener) {
      const connection = new StampedConnection(url);
      const request = open("POST", generation.prompt.kind === "chat" ? "chat/completions" : "completions", connection);
      let answered = false;
      request.on("response", (response) => {
        answered = true;
        readResponse(response, connection, listener);
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        listener.onEnd(failed(answered ? "truncated" : "connection", error.message || String(error.code)));
      });
      request.end(requestBody(generation, extraBody));
      return () => request.destroy();
    },
    close() {},
  };
}

/** An extra field that is null removes that field, for servers that refuse what they do not know. */
function requestBody(generation: Generation, extraBody: Readonly<Record<string, unknown>>): string {
  const { prompt } = generation;
  const fields = {
    model: generation.model,
    ...(prompt.kind === "chat"
      ? { messages: prompt.messages }
      : { prompt: prompt.kind === "ids" ? prompt.ids : prompt.text }),
    max_tokens: generation.maxTokens,
    temperature: generation.temperature,
    seed: generation.seed,
    stream: true,
    stream_options: { include_usage: true },
    ignore_eos: generation.ignoreEos || null,
    return_token_ids: true,
    ...extraBody,
  };
  return JSON.stringify(Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null)));
}

function readResponse(response: IncomingMessage, connection: StampedConnection, listener: StreamListener): void {
  response.setEncoding("utf8");
  response.on("error", () => listener.onEnd(failed("truncated", "the connection closed in mid-stream")));
  const { statusCode = 0, headers } = response;
  const contentType = headers["content-type"] ?? "no content type";
  if (statusCode !== 200) readRefusal(response, statusCode, listener);
  else if (contentType.includes("text/event-stream")) readEvents(response, connection, listener);
  else listener.onEnd(failed("malformed", `expected an event stream, got ${contentType}`));
}

function readRefusal(response: IncomingMessage, status: number, listener: StreamListener): void {
  let body = "";
  const end = (): void => listener.onEnd(failed(kindOfStatus(status), `HTTP ${status}: ${explain(body)}`));
  response.on("end", end).on("data", (text: string) => {
    body += text;
    if (body.length > MAX_ERROR_BODY_CHARACTERS) end();
  });
}

function kindOfStatus(status: number): Failure["kind"] {
  if (status === 429) return "overloaded";
  return status >= 500 ? "server" : "rejected";
}

function explain(body: string): string {
  try {
    return errorMessage(JSON.parse(body).error) ?? body;
  } catch {
    return body;
  }
}
