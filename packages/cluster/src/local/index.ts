export { Child } from "./child.ts";
export { installProgram, requireProgram } from "./install.ts";
export { NATS, REDIS, SERVERS, type ServerRecipe } from "./recipes.ts";
export { freshSettings, type LocalServer, startServer } from "./server.ts";
