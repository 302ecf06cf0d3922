// Makes the sources in the current folder equal to those of the checkout given. Files are compared by content, since a
// copy between machines may not keep their times, and only a file that changed should be compiled again.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";

const FOLDERS = ["packages", "scripts", "tests"];
const FILES = ["package.json", "tsconfig.json", "vitest.config.ts"];
const checkout = process.argv[2];

/** @param {string} path */
function mirrorFile(path) {
  const source = join(checkout, path);
  if (!existsSync(path) || !readFileSync(path).equals(readFileSync(source))) cpSync(source, path);
}

/** @param {string} folder */
function mirrorFolder(folder) {
  mkdirSync(folder, { recursive: true });
  for (const name of readdirSync(folder)) {
    if (name === "node_modules" || existsSync(join(checkout, folder, name))) continue;
    rmSync(join(folder, name), { recursive: true });
  }
  for (const entry of readdirSync(join(checkout, folder), { withFileTypes: true })) {
    if (entry.name !== "node_modules") (entry.isDirectory() ? mirrorFolder : mirrorFile)(join(folder, entry.name));
  }
}

FOLDERS.forEach(mirrorFolder);
FILES.forEach(mirrorFile);
