export type { Logger } from "./failure.ts";
export { type Gateway, type GatewayOptions, startGateway } from "./gateway.ts";
