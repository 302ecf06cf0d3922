export * from "./blocks.ts";
export * from "./deadline.ts";
export * from "./error.ts";
export * from "./generation.ts";
export * from "./limits.ts";
export * from "./listening.ts";
export * from "./text.ts";
