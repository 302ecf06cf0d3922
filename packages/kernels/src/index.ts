export { assemblePlan, PLAIN_ADMISSION } from "./assemble-plan.ts";
export { availableTargets, chooseDevice, type DeviceChoice } from "./device.ts";
export { loadRunner } from "./load-runner.ts";
export * from "./pack-rows.ts";
export * from "./plan.ts";
export type * from "./program.ts";
export type * from "./runner.ts";
export { defaultThreads } from "./threads.ts";
