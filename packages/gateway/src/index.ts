export type { TlsIdentity } from "./adapter.ts";
export type { TenantOf } from "./exchange/tenants.ts";
export type { Logger } from "./failure.ts";
export { type Gateway, type GatewayOptions, startGateway } from "./gateway.ts";
