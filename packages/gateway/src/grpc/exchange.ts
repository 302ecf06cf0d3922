import { Metadata, type ServerUnaryCall, type ServiceDefinition } from "@grpc/grpc-js";
import type { Exchange } from "../exchange/exchange.ts";
import type { Exchanges } from "../exchange/exchanges.ts";

export type Call<Request> = Pick<
  ServerUnaryCall<Request, unknown>,
  "request" | "metadata" | "once" | "cancelled" | "getPath" | "getDeadline" | "sendMetadata"
>;

/** What every kind of call has, whether it takes one request or a stream. */
type CallSurface = Omit<Call<object>, "request" | "once"> & { once(event: "cancelled", listener: () => void): unknown };

const requestBytes = new WeakMap<object, number>();

/** The same service, but the size of each request is noted for `admit`. */
export function notingSizes<Service extends ServiceDefinition>(service: Service): Service {
  const methods = Object.entries(service).map(([name, method]) => {
    const requestDeserialize = (bytes: Buffer) => {
      const request = method.requestDeserialize(bytes);
      requestBytes.set(request, bytes.length);
      return request;
    };
    return [name, { ...method, requestDeserialize }];
  });
  return Object.fromEntries(methods);
}

export function headerOf({ metadata }: Pick<Call<object>, "metadata">, name: string): string | undefined {
  return metadata.get(name)[0]?.toString();
}

export function openExchange(call: CallSurface, exchanges: Exchanges): Exchange {
  const exchange = exchanges.open({ route: call.getPath().slice(1), header: (name) => headerOf(call, name) });
  // This comes after a normal end too, and when a deadline passes.
  if (call.cancelled) exchange.close();
  else call.once("cancelled", () => exchange.close());
  return exchange;
}

export function admit(call: Pick<Call<object>, "request" | "getDeadline">, exchange: Exchange): void {
  exchange.admit(requestBytes.get(call.request) ?? 0, Number(call.getDeadline()) - Date.now());
}

/** It goes with an answer's headers, or with a failure's trailers: headers would keep a client from retrying. */
export function idMetadata({ id }: Exchange): Metadata {
  return Metadata.fromHttp2Headers({ "x-request-id": id });
}
