export { buildModel } from "./architectures/index.ts";
export type { Engine, EngineInfo, EngineLoad } from "./engine.ts";
export { DEFAULT_LIMITS, type EngineOptions, type Limits, type ModelOptions } from "./options.ts";
export { type Achieved, MIXED_LENGTHS } from "./profile/analysis.ts";
export { type Breakdown, type Profile, type ProfileOptions, profileModel } from "./profile/profile-model.ts";
export { startEngine } from "./start-engine.ts";
