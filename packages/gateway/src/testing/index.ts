export * from "./clients.ts";
export * from "./kserve.ts";
export * from "./scripted-gateway.ts";
export * from "./scripted-service.ts";
