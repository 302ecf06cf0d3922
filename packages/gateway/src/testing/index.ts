export * from "./clients.ts";
export * from "./scripted-gateway.ts";
export * from "./scripted-service.ts";
