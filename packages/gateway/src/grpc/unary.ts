import type { handleUnaryCall } from "@grpc/grpc-js";
import type { Exchange } from "../exchange/exchange.ts";
import type { Exchanges } from "../exchange/exchanges.ts";
import { admit, idMetadata, openExchange } from "./exchange.ts";
import { failWithStatus } from "./status.ts";

/** A handler that admits its request, and sends what `answer` gives or the status of what it throws. */
export function unary<Request extends object, Response>(
  exchanges: Exchanges,
  answer: (request: Request, exchange: Exchange) => Promise<Response>,
): handleUnaryCall<Request, Response> {
  return async (call, respond) => {
    const exchange = openExchange(call, exchanges);
    try {
      admit(call, exchange);
      const response = await answer(call.request, exchange);
      exchange.end();
      call.sendMetadata(idMetadata(exchange));
      respond(null, response);
    } catch (error) {
      respond(failWithStatus(error, exchange));
    }
  };
}
