export { Child } from "./child.ts";
export { installProgram, requireProgram } from "./install.ts";
export { NATS, SERVERS } from "./recipes.ts";
export { freshSettings, type LocalServer, startServer } from "./server.ts";
