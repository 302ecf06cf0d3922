export type { AttemptId } from "@slipstream/protocol/gen/slipstream/cluster/v1/cluster";
export type { BusOptions } from "./bus/bus.ts";
export { parseNatsUrl } from "./bus/connection.ts";
export { type ClusterClient, type ClusterOptions, connectCluster } from "./client/client.ts";
export { type Lease, type Replies, WorkerLink } from "./worker-link.ts";
