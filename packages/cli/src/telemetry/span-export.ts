import { trace } from "@opentelemetry/api";
import type { Resource } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from "@opentelemetry/sdk-trace-base";

/** Makes spans record from now on. The provider reads the `OTEL_TRACES_SAMPLER` and `OTEL_BSP_*` variables. */
export function exportSpans(exporter: SpanExporter, resource: Resource): BasicTracerProvider {
  const provider = new BasicTracerProvider({ resource, spanProcessors: [new BatchSpanProcessor(exporter)] });
  trace.setGlobalTracerProvider(provider);
  return provider;
}
