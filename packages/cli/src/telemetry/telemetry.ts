import { randomUUID } from "node:crypto";
import type { RequestListener } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { metrics, propagation } from "@opentelemetry/api";
import { getNumberFromEnv, setGlobalErrorHandler, W3CTraceContextPropagator } from "@opentelemetry/core";
import { PrometheusExporter } from "@opentelemetry/exporter-prometheus";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { MeterProvider, PeriodicExportingMetricReader, type PushMetricExporter } from "@opentelemetry/sdk-metrics";
import manifest from "../../../../package.json" with { type: "json" };
import type { Logger } from "../logger.ts";
import { observeProcess } from "./observed.ts";
import { metricExporter, spanExporter } from "./otlp.ts";

/** How long a process that is stopping waits for a collector. */
const FLUSH_MS = 2000;
const WARNING_GAP_MS = 60_000;

export interface Telemetry {
  /** Answers `/metrics`. */
  readonly metrics: RequestListener;
  /** Sends what has not been exported yet. */
  close(): Promise<void>;
}

/** Call it once, before any instrument is made. `OTEL_SDK_DISABLED` stops the exports, and leaves `/metrics`. */
export async function startTelemetry(role: string, logger: Logger): Promise<Telemetry> {
  const identity = { "service.name": `slipstream-${role}`, "service.version": manifest.version };
  const resource = resourceFromAttributes({
    ...identity,
    "service.instance.id": randomUUID(),
    "slipstream.role": role,
  }).merge(detectResources({ detectors: [envDetector] }));
  const [spans, pushed] = await Promise.all([spanExporter(), metricExporter()]);
  warnOfFailures(logger);
  // Even where spans are not recorded, a client's trace id reaches the log and the next process.
  propagation.setGlobalPropagator(new W3CTraceContextPropagator());
  const tracers = spans && (await import("./span-export.ts")).exportSpans(spans, resource);
  const scraped = new PrometheusExporter({ preventServerStart: true, withoutScopeInfo: true });
  const meters = new MeterProvider({ resource, readers: [scraped, ...(pushed ? [periodically(pushed)] : [])] });
  metrics.setGlobalMeterProvider(meters);
  observeProcess();
  return {
    metrics: (request, response) => scraped.getMetricsRequestHandler(request, response),
    async close() {
      const flushed = Promise.allSettled([tracers?.shutdown(), meters.shutdown()]);
      await Promise.race([flushed, sleep(FLUSH_MS, undefined, { ref: false })]);
    },
  };
}

function periodically(exporter: PushMetricExporter): PeriodicExportingMetricReader {
  const positive = (name: string) => Math.max(getNumberFromEnv(name) ?? 0, 0) || undefined;
  const exportIntervalMillis = positive("OTEL_METRIC_EXPORT_INTERVAL") ?? 60_000;
  const exportTimeoutMillis = Math.min(positive("OTEL_METRIC_EXPORT_TIMEOUT") ?? 30_000, exportIntervalMillis);
  return new PeriodicExportingMetricReader({ exporter, exportIntervalMillis, exportTimeoutMillis });
}

function warnOfFailures(logger: Logger): void {
  let quietUntilMs = 0;
  setGlobalErrorHandler((error) => {
    if (performance.now() < quietUntilMs) return;
    quietUntilMs = performance.now() + WARNING_GAP_MS;
    logger.warn({ reason: typeof error === "string" ? error : error.message }, "telemetry could not be exported");
  });
}
