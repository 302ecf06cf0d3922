export { type Backend, backendsUnderTest } from "./backends.ts";
