export * from "./mock-hub.ts";
export * from "./safetensors.ts";
