import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface MockRequest {
  readonly prompt?: string | number[];
  readonly messages?: { role: string; content: string }[];
  readonly max_tokens: number;
}

export interface Exchange {
  readonly body: MockRequest;
  /** Counts the server's completion requests from 0. */
  readonly index: number;
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** Sends one event, after the response's head if it is the first. */
  send(event: object | string): void;
  /** Sends this many tokens as one chunk, with their ids. */
  sendTokens(count: number): void;
  /** Sends a finish reason, the usage and the closing event. */
  finish(outputTokens?: number, cachedTokens?: number): void;
}

export interface MockServer {
  readonly url: string;
  readonly exchanges: readonly Exchange[];
  close(): Promise<void>;
}

export function answerAtOnce({ body, sendTokens, finish }: Exchange): void {
  sendTokens(body.max_tokens);
  finish();
}

/** A server with OpenAI's streaming routes on a free loopback port, whose replies a test scripts. */
export async function startMockServer(
  answer: (exchange: Exchange) => unknown = answerAtOnce,
  models: readonly string[] = ["mock"],
): Promise<MockServer> {
  const exchanges: Exchange[] = [];
  const server = createServer(async (request, response) => {
    if (request.method === "GET") return void response.end(JSON.stringify({ data: models.map((id) => ({ id })) }));
    const body = (await json(request)) as MockRequest;
    const exchange = exchangeOf(body, exchanges.length, request, response);
    exchanges.push(exchange);
    answer(exchange);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    exchanges,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

function exchangeOf(body: MockRequest, index: number, request: IncomingMessage, response: ServerResponse): Exchange {
  const send: Exchange["send"] = (event) => {
    if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
    response.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
  };
  return {
    body,
    index,
    request,
    response,
    send,
    sendTokens: (count) => send({ choices: [{ text: "", token_ids: Array(count).fill(7) }] }),
    finish(outputTokens = body.max_tokens, cachedTokens = 0) {
      send({ choices: [{ text: "", finish_reason: "length" }] });
      const usage = { prompt_tokens: body.prompt?.length, completion_tokens: outputTokens };
      send({ choices: [], usage: { ...usage, prompt_tokens_details: { cached_tokens: cachedTokens } } });
      send("[DONE]");
      response.end();
    },
  };
}
