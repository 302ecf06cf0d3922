// Gives an installed package its dist/. The work is done in a copy, so that the build's tools do not stay behind.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));
const [dist, staged] = [join(root, "dist"), join(root, `dist-${process.pid}`)];
const copy = mkdtempSync(join(tmpdir(), "slipstream-"));

console.error("This install has only the sources. Fetching their libraries and bundling them now, which is done once.");
try {
  cpSync(root, copy, { recursive: true, filter: (path) => path !== join(root, "node_modules") });
  const { devDependencies, ...manifest } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const { esbuild } = devDependencies;
  writeFileSync(join(copy, "package.json"), JSON.stringify({ ...manifest, devDependencies: { esbuild } }));
  const setup = spawnSync(process.execPath, [join(copy, "scripts/setup/setup.mjs"), "--no-addon"], {
    stdio: ["ignore", 2, 2],
  });
  if (setup.status !== 0) throw new Error("set-up failed");
  // Published by a rename, so that a second process never starts from half a bundle.
  cpSync(join(copy, "dist"), staged, { recursive: true });
  renameSync(staged, dist);
} catch (error) {
  if (!existsSync(dist)) console.error(`error: cannot make ${dist}: ${error.message}`);
} finally {
  for (const folder of [copy, staged]) rmSync(folder, { recursive: true, force: true });
}
if (!existsSync(dist)) process.exit(1);
