export type { Engine, EngineInfo, EngineLoad } from "./engine.ts";
export { DEFAULT_LIMITS, type EngineOptions, type Limits, type ModelOptions } from "./options.ts";
export { startEngine } from "./start-engine.ts";
