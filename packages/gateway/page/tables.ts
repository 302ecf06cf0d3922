import type { Status } from "@slipstream/protocol";
import { byId, type Content, element } from "./dom.ts";
import { figure, percent } from "./format.ts";
import type { History } from "./history.ts";

type Columns<Row> = Readonly<Record<string, (row: Row) => Content | Content[]>>;

export function showTables({ workers, draftWorkers, batches }: Status, history: History): void {
  showTable("workers", inOrder(workers), {
    Worker: ({ id, host }) => twoLines(host, id),
    Model: ({ model, hardware }) => twoLines(model, hardware),
    State: ({ state }) => element("span", { className: state === "serving" ? "good" : "warn" }, state),
    Running: ({ running }) => figure(running),
    Waiting: ({ waiting }) => figure(waiting),
    "Tokens/s": (worker) => figure(history.perSecond([worker], "outputTokens")),
    "KV use": ({ kvUsage, cacheTokens }) => [...bar(kvUsage), element("small", {}, `of ${figure(cacheTokens)} tokens`)],
    "Cache hits": ({ cachedTokens, promptTokens }) => percent(cachedTokens / promptTokens),
    Acceptance: ({ acceptedDrafts, proposedDrafts }) => percent(acceptedDrafts / proposedDrafts),
  });
  showTable("draft-workers", inOrder(draftWorkers), {
    "Draft worker": ({ id, host }) => twoLines(host, id),
    Model: ({ model, target }) => twoLines(model, `for ${target}`),
    Sequences: ({ sequences, maxSequences }) => bar(sequences / maxSequences, `${sequences} of ${maxSequences}`),
    "Drafted tokens/s": (draftWorker) => figure(history.perSecond([draftWorker], "draftedTokens")),
  });
  showTable("batches", batches ?? [], {
    Batch: ({ id, tenant }) => twoLines(tenant, id),
    Model: ({ model }) => model,
    Status: ({ status }) => status.replace("_", " "),
    Rows: ({ completed, failed, total }) =>
      bar((completed + failed) / total, `${figure(completed + failed)} of ${figure(total)}`),
    Failed: ({ failed }) => element("span", { className: failed > 0 ? "bad" : "" }, figure(failed)),
  });
  byId("no-redis").hidden = batches !== undefined;
}

/** A table with no rows is hidden, with its card. */
function showTable<Row>(id: string, rows: readonly Row[], columns: Columns<Row>): void {
  const table = byId(id);
  const headings = Object.keys(columns).map((heading) => element("th", { scope: "col" }, heading));
  const cellsOf = (row: Row) => Object.values(columns).map((cell) => element("td", {}, ...[cell(row)].flat()));
  table.replaceChildren(
    element("thead", {}, element("tr", {}, ...headings)),
    element("tbody", {}, ...rows.map((row) => element("tr", {}, ...cellsOf(row)))),
  );
  table.parentElement?.toggleAttribute("hidden", rows.length === 0);
}

/** Polls may reach different gateways, which list processes in different orders. */
function inOrder<Report extends { model: string; host: string; id: string }>(reports: readonly Report[]): Report[] {
  const keyOf = ({ model, host, id }: Report) => `${model} ${host} ${id}`;
  return reports.toSorted((a, b) => keyOf(a).localeCompare(keyOf(b)));
}

function twoLines(first: string, second: string): Content[] {
  return [first, element("small", {}, second)];
}

function bar(share: number, label = percent(share)): Content[] {
  return [element("progress", { value: share || 0 }), label];
}
