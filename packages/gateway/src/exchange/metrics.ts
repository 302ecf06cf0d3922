import { type Histogram, metrics } from "@opentelemetry/api";

/** The bounds in each power of ten. None is more than a third above the last. */
const DECADE = [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8];

/** A gateway's instruments. They are made with the gateway, since one made before telemetry is set up stays mute. */
export class GatewayMetrics {
  readonly #meter = metrics.getMeter("slipstream");
  readonly duration = this.#seconds("gen_ai.server.request.duration", "From arrival to the last token", -2, 3);
  readonly firstToken = this.#seconds("gen_ai.server.time_to_first_token", "From arrival to the first token", -3, 2);
  readonly perToken = this.#seconds("gen_ai.server.time_per_output_token", "The mean after the first token", -4, 1);
  readonly open = this.#meter.createUpDownCounter("slipstream.requests.open", { description: "At this gateway" });
  readonly ended = this.#meter.createCounter("slipstream.requests.ended", { description: "By route and ending" });
  readonly promptTokens = this.#meter.createCounter("slipstream.tokens.prompt", { description: "Cached or not" });
  readonly cachedTokens = this.#meter.createCounter("slipstream.tokens.cached", { description: "Prefix cache hits" });
  readonly outputTokens = this.#meter.createCounter("slipstream.tokens.output", { description: "Sent to clients" });
  readonly resumptions = this.#meter.createCounter("slipstream.resumptions", { description: "By cause" });

  /** Its buckets run from 10^`fromPower` to 10^`toPower` seconds. */
  #seconds(name: string, description: string, fromPower: number, toPower: number): Histogram {
    const bounds = [];
    for (let power = fromPower; power < toPower; power++) bounds.push(...DECADE.map((step) => +`${step}e${power}`));
    const advice = { explicitBucketBoundaries: [...bounds, 10 ** toPower] };
    return this.#meter.createHistogram(name, { unit: "s", description, advice });
  }
}
