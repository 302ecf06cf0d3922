/**
 * Runs other projects' clients against `slipstream serve` and `slipstream cluster`, and installs them first. Run it with
 * `npm run test:clients`, or with `npm run test:clients -- NAME...` for some of the checks.
 */
import { resolveModel } from "@slipstream/model";
import { scratchFolder } from "../shared/folders.ts";
import { CHAT_MODEL } from "../shared/models.ts";
import { startRole } from "../shared/role.ts";
import { checkGuidellm } from "./clients/guidellm.ts";
import { checkLmEval } from "./clients/lm-eval.ts";
import { type Deployment, installGrpcurl, installPythonPackages, OFFLINE, run } from "./clients/tools.ts";

const API_KEY = "key-of-the-checks";
/** One thread leaves the clients a core. Drafts would make the speed depend on each load tester's own prompts. */
const SERVER_FLAGS = ["--api-key", API_KEY, "--threads", "1", "--draft", "off"];
const DEPLOYMENTS = { serve: [], cluster: ["--workers", "1"] };

interface Check {
  readonly packages: readonly string[];
  /** Throws, or says what held. `folder` is for its files. */
  run(deployment: Deployment, folder: string): Promise<string>;
}

const CHECKS: Record<string, Check> = {
  python: { packages: ["pytest", "openai", "tritonclient[grpc]", "grpcio-tools"], run: checkPython },
  "lm-eval": { packages: ["lm-eval[api,hf]"], run: checkLmEval },
  guidellm: { packages: ["guidellm"], run: checkGuidellm },
};

/** OpenAI's package, tritonclient, grpcurl and the examples. */
async function checkPython({ url, grpcAddress, model, apiKey }: Deployment): Promise<string> {
  const server = { CLIENTS_URL: url, CLIENTS_GRPC_ADDRESS: grpcAddress, CLIENTS_MODEL: model };
  const env = { ...OFFLINE, ...server, SLIPSTREAM_API_KEY: apiKey };
  return lastLine(await run("pytest", ["--quiet", "-p", "no:cacheprovider", "tests/clients"], env));
}

function lastLine(output: string): string {
  return output.trim().split("\n").at(-1) ?? "";
}

async function report(title: string, check: Promise<string>): Promise<void> {
  try {
    console.log(`ok      ${title}: ${await check}`);
  } catch (error) {
    console.log(`FAILED  ${title}: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}

async function checkDeployment(name: string, flags: string[], checks: [string, Check][]): Promise<void> {
  const folder = scratchFolder();
  const server = await startRole([name, CHAT_MODEL, ...flags, ...SERVER_FLAGS], { env: { XDG_DATA_HOME: folder } });
  const { path: modelFolder } = await resolveModel(CHAT_MODEL, { weights: true });
  const deployment = {
    url: server.url,
    grpcAddress: server.grpcAddress,
    apiKey: API_KEY,
    model: CHAT_MODEL,
    modelFolder,
  };
  for (const [title, check] of checks) await report(`${title} on ${name}`, check.run(deployment, folder));
  await server.child.stop();
}

const known = ["node", ...Object.keys(CHECKS)];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : known;
const unknown = chosen.find((name) => !known.includes(name));
if (unknown !== undefined) throw new Error(`there is no check ${unknown}; choose from ${known.join(", ")}`);

if (chosen.includes("node")) {
  await report("node on both", run("npx", ["vitest", "run", "tests/node-clients.test.ts"]).then(lastLine));
}
const checks = Object.entries(CHECKS).filter(([name]) => chosen.includes(name));
if (checks.length > 0) {
  console.log("Installing the clients in .tools");
  await installPythonPackages(checks.flatMap(([, { packages }]) => packages));
  if (chosen.includes("python")) await installGrpcurl();
  for (const [name, flags] of Object.entries(DEPLOYMENTS)) await checkDeployment(name, flags, checks);
}
