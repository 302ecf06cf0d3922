import { fileURLToPath } from "node:url";

/** This code runs from packages/protocol/src, or from the bundle in dist. */
const ROOT = new URL(import.meta.url.endsWith(".ts") ? "../../../" : "../", import.meta.url);

/** A path within the checkout, or within the installed package. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(relative, ROOT));
}
