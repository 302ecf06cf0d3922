/**
 * Times each kind of job at a usual size and at ten times that, through each interface that reaches it, and prints
 * Markdown tables. Run it on Linux, after `npm run setup`, with `npx tsx scripts/bench/sizes.ts [--cluster] [WORD]`.
 * A word chooses the jobs whose titles hold it. The checkpoints take 3 GB of the temporary folder and 10 GB of memory.
 */
import { parseArgs } from "node:util";
import { scratchFolder } from "../shared/folders.ts";
import { INTERFACES } from "./sizes/interfaces.ts";
import { measureRequests, REQUEST_JOBS } from "./sizes/requests.ts";
import { measureCheckpoint, measureVocabulary, type StartFigures } from "./sizes/starts.ts";

const GROWTH = 10;
const USUAL_VOCABULARY = 26_000;
const USUAL_MEGABYTES = 300;

const { values, positionals } = parseArgs({ options: { cluster: { type: "boolean" } }, allowPositionals: true });
const isChosen = (title: string) => title.includes(positionals[0] ?? "");
const printRow = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

function printHead(...cells: string[]): void {
  console.log();
  printRow(...cells);
  printRow(...cells.map(() => "---"));
}

function pair(usual: number | undefined, large: number | undefined): string {
  const rounded = (value: number) => Math.round(Number(value.toPrecision(3))).toLocaleString("en");
  return usual === undefined || large === undefined ? "" : `${rounded(usual)} → ${rounded(large)}`;
}

function printStart(title: string, size: number, usual?: StartFigures, large?: StartFigures): void {
  printRow(
    title,
    pair(size, GROWTH * size),
    pair(usual?.timeMs, large?.timeMs),
    pair(usual?.megabytes, large?.megabytes),
  );
}

const folder = scratchFolder();
const setting = { folder, onCluster: values.cluster ?? false };

printHead("request", "size", ...INTERFACES, "MB");
for (const job of REQUEST_JOBS.filter(({ title }) => isChosen(`request ${title}`))) {
  const usual = await measureRequests(job, job.usualSize, setting);
  const large = await measureRequests(job, GROWTH * job.usualSize, setting);
  const times = INTERFACES.map((way) => pair(usual.timesMs[way], large.timesMs[way]));
  printRow(job.title, pair(job.usualSize, GROWTH * job.usualSize), ...times, pair(usual.megabytes, large.megabytes));
}

if (isChosen("start vocabulary") || isChosen("start checkpoint")) printHead("start", "size", "ms", "MB");
if (isChosen("start vocabulary")) {
  const usual = await measureVocabulary(USUAL_VOCABULARY, folder);
  const large = await measureVocabulary(GROWTH * USUAL_VOCABULARY, folder);
  printStart("`serve`, by vocabulary", USUAL_VOCABULARY, usual, large);
}
if (isChosen("start checkpoint")) {
  const usual = await measureCheckpoint(USUAL_MEGABYTES, folder);
  const large = await measureCheckpoint(GROWTH * USUAL_MEGABYTES, folder);
  for (const title in usual) printStart(`${title}, by MB of checkpoint`, USUAL_MEGABYTES, usual[title], large[title]);
}
