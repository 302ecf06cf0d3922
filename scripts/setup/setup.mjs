// Takes a fresh clone to a working `dist/slipstream.js`, and is quick when nothing changed. Its arguments choose the
// back ends to build, and --no-addon builds none. It is JavaScript because it runs before anything is installed.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const MIN_NODE = "20.19";
/** npm packs none. This takes the lowest version that each manifest allows, and nothing published after those. */
const WITHOUT_LOCKFILE = ["--no-frozen-lockfile", "--config.resolution-mode=time-based"];

/** @param {string} problem @returns {never} */
function fail(problem) {
  console.error(`error: ${problem}`);
  process.exit(1);
}

/** Its output goes to standard error, which leaves standard output to the command that follows set-up.
 * @param {string} command @param {string[]} args @returns {boolean} */
function run(command, args) {
  return spawnSync(command, args, { stdio: ["ignore", 2, 2] }).status === 0;
}

/** pnpm keeps a copy of the lockfile that it last installed. An `npm install` since then has removed its links. */
function isInstalled() {
  const [wanted, installed] = ["pnpm-lock.yaml", "node_modules/.pnpm/lock.yaml"];
  const present = [wanted, installed, "node_modules/@slipstream/cli"].every(existsSync);
  return present && readFileSync(installed).equals(readFileSync(wanted));
}

function installPackages() {
  const { packageManager } = JSON.parse(readFileSync("package.json", "utf8"));
  const install = [
    "install",
    ...(existsSync("pnpm-lock.yaml") ? ["--frozen-lockfile"] : WITHOUT_LOCKFILE),
    // No package needs its scripts, and ours would start this again.
    "--ignore-scripts",
    "--config.confirm-modules-purge=false",
    "--config.update-notifier=false",
  ];
  // An npm that runs this as a script would pass its own flags on.
  const npx = ["--yes", "--global=false", "--dry-run=false"];
  if (!run("npx", [...npx, packageManager, ...install])) fail("the packages could not be installed");
}

if (process.versions.node.localeCompare(MIN_NODE, "en", { numeric: true }) < 0) {
  fail(`Slipstream needs Node ${MIN_NODE} or later, and this is ${process.versions.node}`);
}
// npm would install its temporary clone in the package's place (https://github.com/npm/cli/issues/6984).
if (process.env._PACOTE_NO_PREPARE_ && process.env.npm_config_global === "true") {
  fail(
    'npm cannot install this globally from git; pack it first: npm install --global "./$(npm pack --silent GIT_URL)"',
  );
}
process.chdir(fileURLToPath(new URL("../..", import.meta.url)));
// pnpm runs this in the middle of its own install, when the manifest and the lockfile may disagree.
const { npm_lifecycle_event: script, npm_config_user_agent: manager } = process.env;
const withinPnpm = script === "prepare" && manager?.startsWith("pnpm/");
if (!withinPnpm && !isInstalled()) installPackages();
await import("./bundle.mjs");
const args = process.argv.slice(2);
if (!args.includes("--no-addon") && !run(process.execPath, ["dist/slipstream.js", "build", ...args])) process.exit(1);
