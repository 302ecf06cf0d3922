import { type Server, status } from "@grpc/grpc-js";
import type { Probes } from "@slipstream/protocol";
import {
  type HealthServer,
  HealthService,
  HealthCheckResponse_ServingStatus as Serving,
} from "@slipstream/protocol/gen/health/v1/health";
import { InferenceServiceClient } from "@slipstream/protocol/v1";

/** The empty name stands for the whole server. */
const SERVICES = ["", InferenceServiceClient.serviceName];
const WATCH_INTERVAL_MS = 250;

/** Serves `grpc.health.v1.Health`, with the answer of `/readyz`. */
export function addHealth(server: Server, probes: Probes): void {
  function statusOf(service: string): Serving {
    if (!SERVICES.includes(service)) return Serving.SERVICE_UNKNOWN;
    return (probes.live() ?? probes.ready()) === undefined ? Serving.SERVING : Serving.NOT_SERVING;
  }

  const handlers: HealthServer = {
    check({ request }, respond) {
      const serving = statusOf(request.service);
      if (serving === Serving.SERVICE_UNKNOWN) respond({ code: status.NOT_FOUND, details: "unknown service" });
      else respond(null, { status: serving });
    },
    list(_, respond) {
      respond(null, { statuses: Object.fromEntries(SERVICES.map((name) => [name, { status: statusOf(name) }])) });
    },
    watch(call) {
      let reported: Serving | undefined;
      const report = () => {
        const serving = statusOf(call.request.service);
        if (serving !== reported) call.write({ status: serving });
        reported = serving;
      };
      const timer = setInterval(report, WATCH_INTERVAL_MS);
      call.once("cancelled", () => clearInterval(timer));
      report();
    },
  };
  server.addService(HealthService, handlers);
}
