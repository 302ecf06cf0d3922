export * from "./blocks.ts";
export * from "./error.ts";
export * from "./generation.ts";
