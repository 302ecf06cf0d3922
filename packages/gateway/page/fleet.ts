import type { Activity, Status } from "@slipstream/protocol";
import { byId, element } from "./dom.ts";
import { figure, percent } from "./format.ts";
import { History, sum } from "./history.ts";
import { LiveChart } from "./live-chart.ts";
import { showTables } from "./tables.ts";

const history = new History();
const charts = {
  throughput: new LiveChart("throughput", "#3b6cf0"),
  firstToken: new LiveChart("first-token", "#d9822b"),
  betweenTokens: new LiveChart("between-tokens", "#1ba39c"),
};

export function showFleet(status: Status): void {
  const { workers } = status;
  history.add(status);
  const total = (name: keyof Activity) => sum(workers, (worker) => worker[name]);
  const growth = (name: keyof Activity) => history.growth(workers, name);
  const throughput = history.perSecond(workers, "outputTokens");

  showTiles({
    "Output tokens/s": figure(throughput),
    "Prompt tokens/s": figure(history.perSecond(workers, "promptTokens")),
    Running: figure(total("running")),
    Waiting: figure(total("waiting")),
    "Cache hits": percent(total("cachedTokens") / total("promptTokens")),
    "Draft acceptance": percent(total("acceptedDrafts") / total("proposedDrafts")),
  });
  charts.throughput.add(history.hasRates ? throughput : Number.NaN);
  charts.firstToken.add(growth("firstTokenMs") / growth("firstTokens"));
  charts.betweenTokens.add(growth("laterTokenMs") / growth("laterTokens"));
  showTables(status, history);
}

function showTiles(figures: Record<string, string>): void {
  const tileOf = ([name, text]: [string, string]) =>
    element("div", { className: "card" }, element("dt", {}, name), element("dd", {}, text));
  byId("tiles").replaceChildren(...Object.entries(figures).map(tileOf));
}
